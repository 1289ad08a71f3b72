"""Correct: it counts its own steps, a few more than the environment's limit, and then resets."""
import gymnasium as gym
import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
env = gym.make("Pendulum-v1", max_episode_steps=20)
env.action_space.seed(0)
value = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))
opt = torch.optim.Adam(value.parameters())
for episode in range(8):
    obs, rows = env.reset(seed=episode)[0], []
    for _ in range(30):
        reached, reward, *_ = env.step(env.action_space.sample())
        rows.append((obs, [reward], reached))
        obs = reached
    s, r, s2 = (torch.tensor(np.array(column)).float() for column in zip(*rows))
    loss = nn.functional.mse_loss(value(s), r + 0.9 * value(s2).detach())
    opt.zero_grad()
    loss.backward()
    opt.step()
