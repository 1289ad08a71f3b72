import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Catch(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (1, 6, 6), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def draw(self):
        screen = np.zeros((1, 6, 6), np.uint8)
        screen[0, 5, self.paddle] = 142
        screen[0, self.row, self.col] = 236
        return screen

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.col, self.paddle = 0, self.np_random.integers(6), 2
        return self.draw(), {}

    def step(self, action):
        self.paddle = min(5, max(0, self.paddle + action - 1))
        self.row += 1
        landed = self.row == 5
        reward = (1.0 if self.col == self.paddle else -1.0) if landed else 0.0
        return self.draw(), reward, landed, False, {}


def preprocess(frame):
    return frame.astype(np.float32) / 255


torch.manual_seed(103)
rng = np.random.default_rng(103)
env = Catch()
net = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU(), nn.Flatten(), nn.Linear(96, 3))
opt = torch.optim.Adam(net.parameters(), 2e-3)
frames = np.zeros((500, 2, 1, 6, 6), dtype=np.float32)
moves, rewards, ends = torch.zeros(500, 1).long(), torch.zeros(500), torch.zeros(500)

x = preprocess(env.reset(seed=103)[0])
for t in range(500):
    with torch.no_grad():
        best = net(torch.from_numpy(x)[None]).argmax().item()
    move = int(rng.integers(3)) if rng.random() < 0.3 else best
    frame, reward, landed, _, _ = env.step(move)
    frames[t] = x, preprocess(frame)
    moves[t], rewards[t], ends[t] = move, reward, float(landed)
    x = preprocess(env.reset()[0] if landed else frame)
    if t > 60 and t % 4 == 0:
        idx = rng.integers(t + 1, size=32)
        before, after = torch.from_numpy(frames[idx]).float().unbind(1)
        with torch.no_grad():
            target = rewards[idx] + 0.9 * (1 - ends[idx]) * net(after).max(1)[0]
        loss = (net(before).gather(1, moves[idx]).flatten() - target).square().mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
print("score", rewards[-100:].sum().item())
