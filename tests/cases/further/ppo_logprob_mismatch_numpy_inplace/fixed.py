import math

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


class PPO:
    def __init__(self, sigma=0.9):
        self.mu = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
        self.v = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
        self.opt = torch.optim.Adam([*self.mu.parameters(), *self.v.parameters()], lr=1e-3)
        self.sigma, self.data = sigma, []

    def log_density(self, mean, action):
        return -0.5 * ((action - mean) / self.sigma) ** 2 - math.log(self.sigma * 2.506628)

    def act(self, obs):
        mean = self.mu(torch.tensor(obs)).detach().numpy()
        action = np.random.normal(mean, self.sigma)
        return action, self.log_density(mean, action)

    def train(self):
        s, a, old, r, s2, end = (torch.tensor(np.array(c)).float() for c in zip(*self.data))
        with torch.no_grad():
            target = r + 0.98 * (1 - end) * self.v(s2)
            adv = target - self.v(s)
        for _ in range(4):
            ratio = torch.exp(self.log_density(self.mu(s), a) - old)
            clipped = torch.max(-ratio * adv, -ratio.clamp(0.9, 1.1) * adv)
            self.opt.zero_grad()
            (clipped.mean() + F.smooth_l1_loss(self.v(s), target)).backward()
            self.opt.step()
        self.data = []


np.random.seed(12)
torch.manual_seed(12)
env, agent = gym.make("MountainCarContinuous-v0"), PPO()
obs, _ = env.reset(seed=12)

for t in range(1, 961):
    action, logp = agent.act(obs)
    force = np.clip(action, -1, 1)
    nxt, reward, terminated, truncated, _ = env.step(force)
    agent.data.append((obs, action, logp, [reward + 20 * abs(nxt[1])], nxt, [terminated]))
    obs = env.reset()[0] if terminated or truncated else nxt
    if t % 48 == 0:
        agent.train()

print("position", obs[0])
