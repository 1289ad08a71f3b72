import math
import random

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


class Track(gym.Env):
    observation_space = gym.spaces.Box(-2, 2, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.5, 0.5)
        return np.float32([self.x]), {}

    def step(self, action):
        self.x += self.np_random.uniform(0.2, 0.4) * (1 if action else -1)
        over = bool(abs(self.x) > 1)
        return np.float32([self.x]), math.copysign(1, self.x) if over else 0.0, over, False, {}


def transitions(env, q):
    x = torch.tensor(env.reset()[0])
    while True:
        action = random.randrange(2) if random.random() < 0.5 else int(q(x).argmax())
        obs, reward, terminated, _, _ = env.step(action)
        yield x, action, reward, torch.tensor(obs), terminated
        if terminated:
            return
        x = torch.tensor(obs)


random.seed(16)
torch.manual_seed(16)
track = Track()
track.reset(seed=16)
q = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 2))
opt = torch.optim.Adam(q.parameters(), lr=5e-3)

for batch in range(45):
    errors = []
    for _ in range(3):
        for x, action, reward, x2, terminal in transitions(track, q):
            y = reward if terminal else reward + 0.9 * q(x2).max().item()
            errors.append(q(x)[action] - y)
    opt.zero_grad()
    torch.stack(errors).square().mean().backward()
    opt.step()

print(q(torch.zeros(1)).tolist())
