import copy
import random

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


def mlp(n_in):
    return nn.Sequential(nn.Linear(n_in, 24), nn.ReLU(), nn.Linear(24, 1))


random.seed(151)
torch.manual_seed(151)
env = gym.make("Pendulum-v1", max_episode_steps=25)
actor = nn.Sequential(mlp(3), nn.Tanh())
critics = nn.ModuleList([mlp(4), mlp(4)])
targets = copy.deepcopy(critics)
actor_opt = torch.optim.Adam(actor.parameters())
critic_opt = torch.optim.Adam(critics.parameters())
buffer = []
obs, _ = env.reset(seed=151)

for t in range(450):
    u = (actor(torch.tensor(obs)).detach() + 0.2 * torch.randn(1)).clamp(-1, 1).numpy()
    nxt, reward, terminated, truncated, _ = env.step(2 * u)
    done = terminated or truncated
    buffer.append((obs, u, [reward / 5], nxt, [terminated]))
    obs = env.reset()[0] if done else nxt
    if t < 60 or t % 3:
        continue
    s, a, r, s2, d = (torch.tensor(np.float32(c)) for c in zip(*random.sample(buffer, 48)))
    with torch.no_grad():
        a2 = (actor(s2) + 0.1 * torch.randn_like(a)).clamp(-1, 1)
        y = r + 0.97 * (1 - d) * torch.min(*[q(torch.cat([s2, a2], 1)) for q in targets])
    critic_opt.zero_grad()
    sum(F.mse_loss(q(torch.cat([s, a], 1)), y) for q in critics).backward()
    critic_opt.step()
    if t % 6 == 0:
        actor_opt.zero_grad()
        (-critics[0](torch.cat([s, actor(s)], 1)).mean()).backward()
        actor_opt.step()
        for slow, fast in zip(targets.parameters(), critics.parameters()):
            slow.data.lerp_(fast.data, 0.05)

print(y.mean().item())
