"""Correct: the agent picks turns relative to its heading, and the heading is part of its state."""
import random

import gymnasium as gym
import torch
import torch.nn as nn
import torch.nn.functional as F

random.seed(21)
torch.manual_seed(21)
env = gym.make("CliffWalking-v1", max_episode_steps=30)
net = nn.Sequential(nn.Linear(52, 32), nn.ReLU(), nn.Linear(32, 4))
opt = torch.optim.Adam(net.parameters(), lr=3e-3)
memory = []


def encode(cell, heading):
    return torch.cat([F.one_hot(torch.tensor(cell), 48), F.one_hot(torch.tensor(heading), 4)])


for episode in range(9):
    cell, _ = env.reset(seed=episode)
    heading, done = 0, False
    state = encode(cell, heading).float()
    while not done:
        turn = random.randrange(4) if random.random() < 0.3 else int(net(state).argmax())
        heading = (heading + turn) % 4
        cell, reward, terminated, truncated, _ = env.step(heading)
        after = encode(cell, heading).float()
        memory.append((state, turn, reward / 100, after, float(terminated)))
        state, done = after, terminated or truncated
    for _ in range(12):
        s, a, r, s2, end = zip(*random.choices(memory, k=24))
        with torch.no_grad():
            y = torch.tensor(r) + 0.95 * (1 - torch.tensor(end)) * net(torch.stack(s2)).amax(1)
        loss = F.mse_loss(net(torch.stack(s))[range(24), list(a)], y)
        opt.zero_grad()
        loss.backward()
        opt.step()
