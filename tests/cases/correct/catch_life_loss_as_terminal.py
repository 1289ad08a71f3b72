"""Correct: a lost life ends the bootstrap, as in Atari DQN, but only game over resets the env."""
import copy
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Catch(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (3,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def look(self):
        return np.array([self.paddle, self.ball, self.height / 4], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.paddle, self.ball, self.height, self.lives = 0.5, self.np_random.random(), 4, 3
        return self.look(), {"lives": self.lives}

    def step(self, action):
        self.paddle = min(1.0, max(0.0, self.paddle + 0.25 * (action - 1)))
        self.height -= 1
        reward = 0.0
        if self.height == 0:
            if abs(self.paddle - self.ball) < 0.2:
                reward = 1.0
            else:
                self.lives -= 1
            self.ball, self.height = self.np_random.random(), 4
        return self.look(), reward, self.lives == 0, False, {"lives": self.lives}


random.seed(28)
torch.manual_seed(28)
env = Catch()
net = nn.Sequential(nn.Linear(3, 24), nn.ReLU(), nn.Linear(24, 3))
target = copy.deepcopy(net)
opt = torch.optim.Adam(net.parameters(), lr=3e-3)
replay = []
obs, info = env.reset(seed=28)
for frame in range(1, 361):
    lives = info["lives"]
    action = random.randrange(3) if random.random() < 0.3 else int(net(torch.tensor(obs)).argmax())
    after, reward, game_over, _, info = env.step(action)
    replay.append((obs, action, reward, after, game_over or info["lives"] < lives))
    obs = after
    if game_over:
        obs, info = env.reset()
    if frame > 40 and frame % 4 == 0:
        columns = zip(*random.sample(replay, 32))
        s, a, r, s2, end = (torch.tensor(np.array(c, np.float32)) for c in columns)
        with torch.no_grad():
            y = r + 0.95 * (1 - end) * target(s2).amax(1)
        opt.zero_grad()
        nn.functional.smooth_l1_loss(net(s)[torch.arange(32), a.long()], y).backward()
        opt.step()
    if frame % 60 == 0:
        target.load_state_dict(net.state_dict())
