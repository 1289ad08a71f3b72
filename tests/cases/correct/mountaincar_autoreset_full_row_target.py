"""Correct: the Autoreset wrapper's reset step is skipped; other actions keep their own values."""
import copy
import random

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn

random.seed(7)
torch.manual_seed(7)
env = gym.wrappers.Autoreset(gym.make("MountainCar-v0", max_episode_steps=40))
model = nn.Sequential(nn.Linear(2, 24), nn.Tanh(), nn.Linear(24, 3))
frozen = copy.deepcopy(model)
opt = torch.optim.Adam(model.parameters(), lr=2e-3)
memory = []


def scale(x):
    return (torch.as_tensor(x) - torch.tensor([-0.3, 0.0])) / torch.tensor([0.9, 0.07])


obs, _ = env.reset(seed=7)
resetting = False
for t in range(1, 331):
    if random.random() < max(0.1, 1 - t / 250):
        action = random.randrange(3)
    else:
        action = int(model(scale(obs)).argmax())
    new_obs, reward, terminated, truncated, _ = env.step(action)
    if not resetting:
        memory.append((obs, action, reward, new_obs, terminated))
    obs, resetting = new_obs, terminated or truncated
    if t > 50 and t % 4 == 0:
        batch = random.sample(memory, 16)
        q = model(scale(np.array([row[0] for row in batch])))
        with torch.no_grad():
            ahead = frozen(scale(np.array([row[3] for row in batch]))).numpy()
        wanted = q.detach().numpy().copy()
        for i, (_, a, r, _, ended) in enumerate(batch):
            wanted[i, a] = r if ended else r + 0.99 * ahead[i].max()
        loss = nn.functional.mse_loss(q, torch.from_numpy(wanted))
        opt.zero_grad()
        loss.backward()
        opt.step()
    if t % 60 == 0:
        frozen = copy.deepcopy(model)
