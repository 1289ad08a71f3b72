"""Correct: the task has a fixed horizon and the state holds the clock, so the limit ends it."""
import copy
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

HORIZON = 15
random.seed(15)
torch.manual_seed(15)
env = gym.wrappers.TimeAwareObservation(
    gym.make("CartPole-v1", max_episode_steps=HORIZON), normalize_time=True
)
q = nn.Sequential(nn.Linear(5, 32), nn.ReLU(), nn.Linear(32, 2))
target = copy.deepcopy(q)
opt = torch.optim.Adam(q.parameters(), lr=3e-3)
replay = []

obs, _ = env.reset(seed=15)
for t in range(340):
    if random.random() < 0.5:
        action = random.randrange(2)
    else:
        with torch.no_grad():
            action = q(torch.tensor(obs, dtype=torch.float32)).argmax().item()
    nxt, reward, terminated, truncated, _ = env.step(action)
    done = terminated or truncated
    replay.append((obs, action, reward, nxt, done))
    obs = env.reset()[0] if done else nxt
    if t >= 60 and t % 2 == 0:
        columns = zip(*random.sample(replay, 32))
        s, a, r, s2, d = (torch.tensor(np.array(c), dtype=torch.float32) for c in columns)
        with torch.no_grad():
            y = r + (1 - d) * target(s2).amax(1)  # undiscounted sum up to the horizon
        loss = nn.functional.smooth_l1_loss(q(s).gather(1, a.long()[:, None])[:, 0], y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    if t % 24 == 0:
        target.load_state_dict(q.state_dict())
print("loss", loss.item())
