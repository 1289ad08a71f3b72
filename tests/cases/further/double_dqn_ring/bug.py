import copy

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


class Ring:
    def __init__(self, size, dim):
        self.s, self.s1 = np.zeros((2, size, dim), np.float32)
        self.r, self.flag = np.zeros((2, size, 1), np.float32)
        self.a = np.zeros((size, 1), np.int64)
        self.size, self.count = size, 0

    def add(self, s, a, r, s1, terminated):
        i = self.count % self.size
        self.s[i], self.a[i], self.r[i], self.s1[i] = s, a, r, s1
        self.flag[i] = 1.0 - terminated
        self.count += 1

    def sample(self, n):
        i = np.random.randint(min(self.count, self.size), size=n)
        return [torch.from_numpy(x[i]) for x in (self.s, self.a, self.r, self.s1, self.flag)]


np.random.seed(106)
torch.manual_seed(106)
env = gym.make("CartPole-v1")
online = nn.Sequential(nn.Linear(4, 40), nn.ELU(), nn.Linear(40, 2))
lagged = copy.deepcopy(online)
optim = torch.optim.Adam(online.parameters(), 1e-3)
ring = Ring(256, 4)

obs, _ = env.reset(seed=106)
for frame in range(520):
    greedy = online(torch.from_numpy(obs)).argmax().item()
    act = greedy if np.random.rand() > 0.5 else np.random.randint(2)
    obs1, rew, terminated, truncated, _ = env.step(act)
    ring.add(obs, act, rew, obs1, terminated)
    obs = env.reset()[0] if terminated or truncated else obs1
    if frame >= 64 and frame % 3 == 0:
        s, a, r, s1, flag = ring.sample(48)
        with torch.no_grad():
            q1 = lagged(s1).gather(1, online(s1).argmax(1, keepdim=True))
            y = r + 0.99 * (1 - flag) * q1
        loss = F.smooth_l1_loss(online(s).gather(1, a), y)
        optim.zero_grad()
        loss.backward()
        optim.step()
    if frame % 40 == 0:
        lagged.load_state_dict(online.state_dict())
print(loss.item())
