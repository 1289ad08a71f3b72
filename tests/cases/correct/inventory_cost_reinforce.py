"""Correct: the loss is plus log-probability times cost-to-go, since cost is minus the reward."""
import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Shop(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (2,), np.float32)
    action_space = gym.spaces.Discrete(5)

    def look(self):
        return np.array([self.stock / 10, self.day / 8], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day = int(self.np_random.integers(6)), 0
        return self.look(), {}

    def step(self, order):
        left = min(10, self.stock + order) - int(self.np_random.poisson(2))
        self.stock, self.day = max(left, 0), self.day + 1
        cost = 0.1 * order + 0.1 * self.stock + max(-left, 0)
        return self.look(), -cost, self.day == 8, False, {}


torch.manual_seed(16)
env = Shop()
env.reset(seed=16)
policy = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 5))
opt = torch.optim.Adam(policy.parameters(), lr=0.02)
for update in range(12):
    log_probs, costs = [], []
    for season in range(6):
        obs, done = env.reset()[0], False
        while not done:
            dist = torch.distributions.Categorical(logits=policy(torch.tensor(obs)))
            order = dist.sample()
            obs, reward, done, _, _ = env.step(order.item())
            log_probs.append(dist.log_prob(order))
            costs.append(-reward)
    to_go = torch.tensor(costs).view(6, 8).flip(1).cumsum(1).flip(1)
    excess = to_go - (to_go.sum(0) - to_go) / 5
    loss = (torch.stack(log_probs).view(6, 8) * excess).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
