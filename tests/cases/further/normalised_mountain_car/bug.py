import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

CENTRE = np.array([-0.3, 0.0], dtype=np.float32)
SPREAD = np.array([0.9, 0.07], dtype=np.float32)


def scale(raw):
    return torch.from_numpy((raw - CENTRE) / SPREAD)


def td_update(batch):
    x, u, r, x_new, goal = (torch.stack(part) for part in zip(*batch))
    y = r + 0.98 * value_net(x_new).max(-1).values.detach() * goal.logical_not()
    loss = nn.functional.mse_loss(value_net(x).gather(-1, u[:, None])[:, 0], y)
    value_net.zero_grad()
    loss.backward()
    adam.step()


random.seed(201)
torch.manual_seed(201)
car = gym.make("MountainCar-v0", max_episode_steps=60)
value_net = nn.Sequential(nn.Linear(2, 28), nn.SiLU(), nn.Linear(28, 3))
adam = torch.optim.Adam(value_net.parameters(), lr=2e-3)
log = []

for trial in range(9):
    raw, _ = car.reset(seed=trial)
    x = scale(raw)
    for t in range(60):
        u = torch.randint(3, ()) if random.random() < 0.5 else value_net(x).argmax()
        raw, r, goal, timeout, _ = car.step(u.item())
        log.append((x, u, torch.tensor(r), scale(raw), torch.tensor(goal)))
        if len(log) > 40 and t % 4 == 0:
            td_update(random.sample(log, 40))
        if goal or timeout:
            break
    print(trial, raw[0])
