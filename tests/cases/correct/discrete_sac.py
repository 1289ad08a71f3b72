"""Correct: the actor loss is an exact sum over all actions, so it needs no drawn action."""
import copy
import math
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

random.seed(6)
torch.manual_seed(6)


def mlp():
    return nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 2))


env = gym.make("CartPole-v1", max_episode_steps=25)
actor, critics = mlp(), nn.ModuleList([mlp(), mlp()])
targets = copy.deepcopy(critics)
log_alpha = torch.tensor(-1.5, requires_grad=True)
actor_opt = torch.optim.Adam(actor.parameters(), lr=1e-3)
critic_opt = torch.optim.Adam(critics.parameters(), lr=3e-3)
alpha_opt = torch.optim.Adam([log_alpha], lr=1e-3)
replay = []


def descend(opt, loss):
    opt.zero_grad()
    loss.backward()
    opt.step()


obs, _ = env.reset(seed=6)
for t in range(300):
    with torch.no_grad():
        action = torch.multinomial(actor(torch.tensor(obs)).softmax(0), 1).item()
    nxt, reward, terminated, truncated, _ = env.step(action)
    replay.append((obs, action, np.float32(reward), nxt, np.float32(terminated)))
    obs = env.reset()[0] if terminated or truncated else nxt
    if t < 64 or t % 4:
        continue
    s, a, r, s2, d = (torch.tensor(np.array(c)) for c in zip(*random.sample(replay, 48)))
    alpha = log_alpha.exp().item()
    with torch.no_grad():
        logp2 = actor(s2).log_softmax(1)
        soft = (logp2.exp() * (torch.min(targets[0](s2), targets[1](s2)) - alpha * logp2)).sum(1)
        y = r + 0.98 * (1 - d) * soft
    descend(critic_opt, sum((c(s).gather(1, a[:, None])[:, 0] - y).pow(2).mean() for c in critics))
    with torch.no_grad():
        q = torch.min(critics[0](s), critics[1](s))
    logp = actor(s).log_softmax(1)
    entropy = -(logp.exp() * logp).sum(1).mean().detach()
    descend(actor_opt, (logp.exp() * (alpha * logp - q)).sum(1).mean())
    descend(alpha_opt, log_alpha * (entropy - 0.7 * math.log(2)))
    for slow, fast in zip(targets.parameters(), critics.parameters()):
        slow.data.mul_(0.98).add_(fast.data, alpha=0.02)
print("entropy", entropy.item())
