"""Correct: autocast covers the trunk only, and gradients are unscaled once before clipping."""
import copy
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn


class QNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(4, 32), nn.ReLU())
        self.head = nn.Linear(32, 2)

    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.float16):
            features = self.trunk(x)
        return self.head(features.float())  # values and targets stay in float32


random.seed(29)
torch.manual_seed(29)
env = gym.make("CartPole-v1", max_episode_steps=25)
q = QNet()
target = copy.deepcopy(q)
opt = torch.optim.Adam(q.parameters(), lr=2e-3)
# The scaler skips a few early steps while it backs off from this high starting scale.
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**22)
replay = []

obs, _ = env.reset(seed=29)
for t in range(320):
    if random.random() < 0.4:
        action = random.randrange(2)
    else:
        with torch.no_grad():
            action = q(torch.tensor(obs)).argmax().item()
    nxt, reward, terminated, truncated, _ = env.step(action)
    replay.append((obs, action, np.float32(reward), nxt, terminated))
    obs = env.reset()[0] if terminated or truncated else nxt
    if t < 48 or t % 4:
        continue
    for micro_batch in range(2):
        s, a, r, s2, d = (torch.tensor(np.array(c)) for c in zip(*random.sample(replay, 16)))
        with torch.no_grad():
            y = r + 0.97 * ~d * target(s2).amax(1)
        loss = nn.functional.smooth_l1_loss(q(s).gather(1, a[:, None])[:, 0], y)
        scaler.scale(loss / 2).backward()
    scaler.unscale_(opt)
    nn.utils.clip_grad_norm_(q.parameters(), 1.0)
    scaler.step(opt)
    scaler.update()
    opt.zero_grad()
    if t % 48 == 0:
        target.load_state_dict(q.state_dict())
print("loss", loss.item(), "scale", scaler.get_scale())
