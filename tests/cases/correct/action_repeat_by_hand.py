"""Correct: one row spans up to three steps, with their discounted reward and matching discount."""
import copy
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

GAMMA, REPEAT = 0.98, 3
random.seed(0)
torch.manual_seed(0)
env = gym.make("CartPole-v1", max_episode_steps=20)
q = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
q_old = copy.deepcopy(q)
opt = torch.optim.Adam(q.parameters(), lr=2e-3)
memory = []


def hold(action):
    total, discount = 0.0, 1.0
    for _ in range(REPEAT):
        frame, reward, terminated, truncated, _ = env.step(action)
        total += discount * reward
        discount *= 0.0 if terminated else GAMMA
        if terminated or truncated:
            break
    return frame, total, discount, terminated or truncated


obs, _ = env.reset(seed=0)
for decision in range(180):
    if random.random() < max(0.1, 1 - decision / 100):
        action = random.randrange(2)
    else:
        with torch.no_grad():
            action = q(torch.tensor(obs)).argmax().item()
    after, total, discount, over = hold(action)
    memory.append((obs, action, total, discount, after))
    obs = env.reset()[0] if over else after
    if len(memory) < 40:
        continue
    s, a, r, g, s2 = (torch.tensor(np.array(c)) for c in zip(*random.sample(memory, 32)))
    with torch.no_grad():
        y = r.float() + g.float() * q_old(s2).amax(1)
    loss = nn.functional.smooth_l1_loss(q(s).gather(1, a[:, None])[:, 0], y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    if decision % 20 == 0:
        q_old.load_state_dict(q.state_dict())
print("loss", loss.item())
