"""Correct: potential shaping, zero at terminal cells, and a visit bonus join the reward."""
import collections
import random

import gymnasium as gym
import torch

random.seed(18)
torch.manual_seed(18)
GAMMA = 0.95
env = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=10)
net = torch.nn.Sequential(torch.nn.Linear(16, 24), torch.nn.ReLU(), torch.nn.Linear(24, 4))
opt = torch.optim.Adam(net.parameters(), lr=5e-3)
eye = torch.eye(16)
visits = collections.Counter()
memory = []


def potential(cell):
    return sum(divmod(cell, 4)) / 6


cell, _ = env.reset(seed=18)
for step in range(360):
    move = random.randrange(4) if random.random() < 0.4 else int(net(eye[cell]).argmax())
    landed, reward, terminated, truncated, _ = env.step(move)
    visits[cell, move] += 1
    reward += (0.0 if terminated else GAMMA * potential(landed)) - potential(cell)
    memory.append((cell, move, reward, landed, not terminated))
    cell = env.reset()[0] if terminated or truncated else landed
    if step >= 40 and step % 3 == 0:
        rows = random.sample(memory, 32)
        s, a, r, s2, alive = map(torch.tensor, zip(*rows))
        bonus = torch.tensor([0.02 / visits[row[:2]] ** 0.5 for row in rows])
        y = r + bonus + GAMMA * alive * net(eye[s2]).max(1).values.detach()
        loss = (net(eye[s]).gather(1, a.unsqueeze(1)).squeeze(1) - y).pow(2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
