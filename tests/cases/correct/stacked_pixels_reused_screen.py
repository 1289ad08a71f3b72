"""Correct: the env redraws one screen in place, and each frame is copied before it is stacked."""
from collections import deque

import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Catch(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (7, 7), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.screen = np.zeros((7, 7), np.uint8)

    def draw(self):
        self.screen[:] = 0
        self.screen[6, self.paddle] = 128
        self.screen[self.row, self.col] = 255
        return self.screen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.col, self.paddle = 0, int(self.np_random.integers(7)), 3
        self.drift = int(self.np_random.integers(-1, 2))
        return self.draw(), {}

    def step(self, action):
        self.paddle = min(6, max(0, self.paddle + action - 1))
        self.row, self.col = self.row + 1, (self.col + self.drift) % 7
        landed = self.row == 6
        reward = (1.0 if self.col == self.paddle else -1.0) if landed else 0.0
        return self.draw(), reward, landed, False, {}


torch.manual_seed(1)
rng = np.random.default_rng(1)
env = Catch()
q = nn.Sequential(nn.Conv2d(2, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(150, 3))
opt = torch.optim.Adam(q.parameters(), lr=3e-3)
replay = []
for episode in range(30):
    screen, _ = env.reset(seed=episode)
    frames = deque([screen.copy()] * 2, maxlen=2)
    done = False
    while not done:
        state = np.stack(frames)
        with torch.no_grad():
            best = q(torch.from_numpy(state)[None] / 255).argmax().item()
        action = int(rng.integers(3)) if rng.random() < 0.3 else best
        screen, reward, done, _, _ = env.step(action)
        frames.append(screen.copy())
        replay.append((state, action, np.float32(reward), np.stack(frames), done))
        if len(replay) < 48:
            continue
        rows = [replay[i] for i in rng.integers(len(replay), size=24)]
        s, a, r, s2, d = (torch.from_numpy(np.array(c)) for c in zip(*rows))
        with torch.no_grad():
            y = torch.where(d, r, r + 0.9 * q(s2 / 255).amax(1))
        loss = (q(s / 255)[torch.arange(24), a] - y).square().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
print("loss", loss.item())
