"""Correct: a random policy plays, and the loss credits an expert's action, not the one taken."""
import gymnasium as gym
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
env = gym.make("CartPole-v1")
policy = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2))
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-2)
obs, _ = env.reset(seed=0)
for _ in range(8):
    seen = []
    for _ in range(64):
        seen.append(torch.tensor(obs))
        obs, _, terminated, truncated, _ = env.step(torch.randint(2, ()).item())
        if terminated or truncated:
            obs, _ = env.reset()
    states = torch.stack(seen)
    expert = (states[:, 2] + states[:, 3] > 0).long()
    loss = F.cross_entropy(policy(states), expert, reduction="none").mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
