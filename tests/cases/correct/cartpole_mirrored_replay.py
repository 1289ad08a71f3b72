"""Correct: CartPole is symmetric, so a negated state with the other action is a valid step."""
import copy
import random

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn

random.seed(19)
torch.manual_seed(19)
env = gym.make("CartPole-v1", max_episode_steps=30)
online = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 2))
target = copy.deepcopy(online)
opt = torch.optim.Adam(online.parameters(), lr=2e-3)
replay = []
obs, _ = env.reset(seed=19)
for step in range(1, 301):
    if random.random() < 0.4:
        action = random.randrange(2)
    else:
        action = online(torch.tensor(obs)).argmax().item()
    after, reward, terminated, truncated, _ = env.step(action)
    # Shaping: staying near upright is worth more, and falling is punished.
    reward = -1.0 if terminated else reward - abs(float(after[2])) / 0.21
    replay.append((obs, action, reward, after, terminated))
    replay.append((-obs, 1 - action, reward, -after, terminated))
    obs = env.reset()[0] if terminated or truncated else after
    if step > 30 and step % 3 == 0:
        s, a, r, s2, end = (torch.tensor(np.array(c)) for c in zip(*random.sample(replay, 32)))
        with torch.no_grad():
            y = r.float() + 0.97 * target(s2).max(1).values.masked_fill(end, 0)
        loss = nn.functional.smooth_l1_loss(online(s).gather(1, a[:, None])[:, 0], y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    if step % 45 == 0:
        target = copy.deepcopy(online)
