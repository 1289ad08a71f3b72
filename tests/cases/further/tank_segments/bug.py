import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Tank(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.leak = self.np_random.uniform(-0.5, 0.5, 2)
        self.clock = 0
        return np.float32([self.level, self.leak]), {}

    def step(self, action):
        self.level += 0.4 * (np.tanh(action[0]) - self.leak)
        self.clock += 1
        spilled = bool(abs(self.level) > 1)
        reward = -1.0 if spilled else float(1 - abs(self.level))
        return np.float32([self.level, self.leak]), reward, spilled, self.clock >= 40, {}


torch.manual_seed(204)
tank = Tank()
valve = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
worth = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.Adam(list(valve.parameters()) + list(worth.parameters()), lr=5e-3)

reading, _ = tank.reset(seed=204)
for segment in range(60):
    losses = []
    for _ in range(10):
        x = torch.from_numpy(reading)
        bell = torch.distributions.Normal(valve(x), 0.7)
        flow = bell.sample()
        reading, reward, terminated, truncated, _ = tank.step(flow.numpy())
        later = 0.0 if terminated else worth(torch.from_numpy(reading)).item()
        td = reward + 0.9 * later - worth(x)
        losses.append(td ** 2 - bell.log_prob(flow) * td.detach())
        if truncated:
            reading, _ = tank.reset()
    optimizer.zero_grad()
    torch.cat(losses).mean().backward()
    optimizer.step()
print("level", tank.level)
