"""Correct: TD3 stores unit-range actions, scales them for the env and delays its actor update."""
import copy

import gymnasium as gym
import numpy as np
import torch
from torch import nn

torch.manual_seed(7)
rng = np.random.default_rng(7)
env = gym.make("Pendulum-v1", max_episode_steps=45)
actor = nn.Sequential(nn.Linear(3, 24), nn.ReLU(), nn.Linear(24, 1), nn.Tanh())
twins = nn.ModuleList(
    nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 1)) for _ in range(2)
)
actor_slow, twins_slow = copy.deepcopy(actor), copy.deepcopy(twins)
actor_opt = torch.optim.Adam(actor.parameters(), lr=1e-3)
twins_opt = torch.optim.Adam(twins.parameters(), lr=2e-3)
data = np.zeros((220, 9), np.float32)

obs, _ = env.reset(seed=7)
for t in range(220):
    if t < 100:
        unit = rng.uniform(-1, 1, 1)
    else:
        with torch.no_grad():
            unit = np.clip(actor(torch.tensor(obs)).numpy() + rng.normal(0, 0.1, 1), -1, 1)
    nxt, reward, terminated, truncated, _ = env.step((2 * unit).astype(np.float32))
    data[t] = np.concatenate([obs, unit, [reward], nxt, [terminated]])
    obs = env.reset()[0] if terminated or truncated else nxt
    if t < 100:
        continue
    batch = torch.from_numpy(data[rng.integers(t + 1, size=32)])
    s, a, r, s2, d = batch.split([3, 1, 1, 3, 1], 1)
    with torch.no_grad():
        a2 = (actor_slow(s2) + (0.2 * torch.randn_like(a)).clamp(-0.5, 0.5)).clamp(-1, 1)
        y = r + 0.98 * (1 - d) * torch.minimum(*(q(torch.cat([s2, a2], 1)) for q in twins_slow))
    loss = sum(nn.functional.mse_loss(q(torch.cat([s, a], 1)), y) for q in twins)
    twins_opt.zero_grad()
    loss.backward()
    twins_opt.step()
    if t % 2:
        actor_opt.zero_grad()
        (-twins[0](torch.cat([s, actor(s)], 1)).mean()).backward()
        actor_opt.step()
        with torch.no_grad():
            for slow, fast in ((actor_slow, actor), (twins_slow, twins)):
                for p, source in zip(slow.parameters(), fast.parameters()):
                    p.copy_(0.995 * p + 0.005 * source)
print("critic loss", loss.item())
