import copy

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


class Ring:
    def __init__(self, size):
        self.arrays = [np.zeros((size, n), np.float32) for n in (3, 1, 1, 3, 1)]
        self.size, self.n = size, 0

    def add(self, *row):
        for array, item in zip(self.arrays, row):
            array[self.n % self.size] = item
        self.n += 1

    def sample(self, k):
        idx = np.random.randint(min(self.n, self.size), size=k)
        return [torch.from_numpy(array[idx]) for array in self.arrays]


np.random.seed(8)
torch.manual_seed(8)
env = gym.wrappers.Autoreset(gym.make("Pendulum-v1", max_episode_steps=20))
mu = nn.Sequential(nn.Linear(3, 24), nn.ReLU(), nn.Linear(24, 1), nn.Tanh())
q = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 1))
q_avg = copy.deepcopy(q)
mu_opt, q_opt = torch.optim.Adam(mu.parameters()), torch.optim.Adam(q.parameters())
ring, over, episodes = Ring(300), False, 0
state, _ = env.reset(seed=8)

for t in range(400):
    with torch.no_grad():
        u = np.clip(mu(torch.tensor(state)).numpy() + np.random.normal(0, 0.2), -1, 1)
    after, reward, terminated, truncated, _ = env.step(2 * u)
    if not over:
        ring.add(state, u, reward / 8, after, terminated)
    state, over = after, terminated or truncated
    episodes += over
    if t < 60 or t % 4:
        continue
    s, a, r, s2, d = ring.sample(48)
    with torch.no_grad():
        y = r + 0.95 * (1 - d) * q_avg(torch.hstack([s2, mu(s2)]))
    q_opt.zero_grad()
    F.mse_loss(q(torch.hstack([s, a])), y).backward()
    q_opt.step()
    mu_opt.zero_grad()
    (-q(torch.hstack([s, mu(s)])).mean()).backward()
    mu_opt.step()
    for slow, fast in zip(q_avg.parameters(), q.parameters()):
        slow.data.lerp_(fast.data, 0.05)

print("episodes", episodes, "mean target", y.mean().item())
