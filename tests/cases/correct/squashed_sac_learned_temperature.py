"""Correct: SAC with a tanh Gaussian, its change of variables and a learned temperature."""
import copy
import math
import random

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

random.seed(25)
torch.manual_seed(25)
env = gym.make("MountainCarContinuous-v0", max_episode_steps=40)
env.action_space.seed(25)


def mlp(n_in, n_out):
    return nn.Sequential(nn.Linear(n_in, 16), nn.ReLU(), nn.Linear(16, n_out))


def sample(s):
    mean, log_std = actor(s).chunk(2, -1)
    normal = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp())
    z = normal.rsample()
    return z.tanh(), normal.log_prob(z) - 2 * (math.log(2) - z - F.softplus(-2 * z))


def lowest(nets, s, a):
    return torch.min(*(q(torch.cat([s, a], 1)) for q in nets))


def descend(opt, loss):
    opt.zero_grad()
    loss.backward()
    opt.step()


actor, critics = mlp(2, 2), nn.ModuleList([mlp(3, 1), mlp(3, 1)])
targets = copy.deepcopy(critics).requires_grad_(False)
log_alpha = torch.tensor(-1.5, requires_grad=True)
actor_opt, critic_opt, alpha_opt = (
    torch.optim.Adam(p, lr=1e-3) for p in (actor.parameters(), critics.parameters(), [log_alpha]))
replay = []
obs, _ = env.reset(seed=25)
for step in range(220):
    with torch.no_grad():
        action = env.action_space.sample() if step < 60 else sample(torch.tensor(obs))[0].numpy()
    after, reward, terminated, truncated, _ = env.step(action)
    replay.append((obs, action, [reward], after, [terminated]))
    obs = env.reset()[0] if terminated or truncated else after
    if step < 60 or step % 4:
        continue
    columns = zip(*random.sample(replay, 32))
    s, a, r, s2, end = (torch.tensor(np.array(c, np.float32)) for c in columns)
    alpha = log_alpha.exp().item()
    with torch.no_grad():
        a2, logp2 = sample(s2)
        y = r + 0.99 * (1 - end) * (lowest(targets, s2, a2) - alpha * logp2)
    descend(critic_opt, sum(F.mse_loss(q(torch.cat([s, a], 1)), y) for q in critics))
    fresh, logp = sample(s)
    descend(actor_opt, (alpha * logp - lowest(critics, s, fresh)).mean())
    descend(alpha_opt, -(log_alpha * (logp.detach() - 1)).mean())
    for slow, fast in zip(targets.parameters(), critics.parameters()):
        slow.data.lerp_(fast.data, 0.005)
