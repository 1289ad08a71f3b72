import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
from torch.distributions import Categorical


class Ledge(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.3, 0.3)
        return np.float32([self.x]), {}

    def step(self, action):
        if abs(self.x) < 1:
            self.x += 0.4 * action - 0.2 + self.np_random.normal(0, 0.05)
        over = bool(abs(self.x) >= 1)
        return np.float32([self.x]), float(np.sign(self.x)) if over else -0.01, over, False, {}


class Trainer:
    def __init__(self):
        self.env = Ledge()
        self.obs, _ = self.env.reset(seed=2)
        self.policy = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 2))
        self.opt = torch.optim.Adam(self.policy.parameters(), lr=1e-2)

    def episode(self):
        self.obs, _ = self.env.reset()
        trace, loss, over = 0.0, 0.0, False
        while not over:
            dist = Categorical(logits=self.policy(torch.tensor(self.obs)))
            action = dist.sample()
            self.obs, reward, over, _, _ = self.env.step(action.item())
            trace = 0.98 * trace + dist.log_prob(action)
            loss = loss - reward * trace
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()
        return reward


torch.manual_seed(2)
trainer = Trainer()
outcomes = [trainer.episode() for _ in range(70)]
print("mean outcome", np.mean(outcomes))
