"""Correct: offline IQL fits a fixed log, and weights its cloning loss by exp(advantage)."""
import copy

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(19)
rng = np.random.default_rng(19)
env = gym.make("CartPole-v1", max_episode_steps=30)
log = []
for episode in range(16):
    obs, _ = env.reset(seed=episode)
    over, skill = False, rng.random() ** 3
    while not over:
        action = int(obs[2] + 0.5 * obs[3] > 0 if rng.random() < skill else rng.integers(2))
        nxt, reward, terminated, truncated, _ = env.step(action)
        log.append((obs, action, np.float32(reward), nxt, np.float32(not terminated)))
        obs, over = nxt, terminated or truncated
dataset = TensorDataset(*(torch.tensor(np.array(column)) for column in zip(*log)))


def mlp(outputs):
    return nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, outputs))


q, v, policy = mlp(2), mlp(1), mlp(2)
q_slow = copy.deepcopy(q)
opt = torch.optim.Adam([{"params": m.parameters()} for m in (q, v, policy)], lr=3e-3)
for epoch in range(12):
    for s, a, r, s2, alive in DataLoader(dataset, batch_size=48, shuffle=True, drop_last=True):
        with torch.no_grad():
            taken = q_slow(s).gather(1, a[:, None])[:, 0]
            y = r + 0.95 * alive * v(s2)[:, 0]
        advantage = taken - v(s)[:, 0]
        v_loss = (torch.where(advantage > 0, 0.7, 0.3) * advantage.square()).mean()
        q_loss = (q(s).gather(1, a[:, None])[:, 0] - y).square().mean()
        weight = (3 * advantage.detach()).exp().clamp(max=20)
        clone = (weight * nn.functional.cross_entropy(policy(s), a, reduction="none")).mean()
        opt.zero_grad()
        (v_loss + q_loss + clone).backward()
        opt.step()
        with torch.no_grad():
            for slow, fast in zip(q_slow.parameters(), q.parameters()):
                slow.add_(0.05 * (fast - slow))
print("cloning loss", clone.item())
