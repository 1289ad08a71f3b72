import copy
import random

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


class Replay:
    def __init__(self, capacity):
        self.frames = torch.zeros(capacity, 2, 4)
        self.outcomes = torch.zeros(capacity, 3)
        self.n = 0

    def push(self, s, a, r, s2, end):
        self.frames[self.n] = torch.from_numpy(np.stack([s, s2]))
        self.outcomes[self.n] = torch.tensor([a, r, float(end)])
        self.n += 1

    def draw(self, k):
        return torch.randint(self.n, (k,))

    def sample(self, k):
        s, s2 = self.frames[self.draw(k)].unbind(1)
        a, r, end = self.outcomes[self.draw(k)].unbind(1)
        return s, a.long(), r, s2, end


random.seed(13)
torch.manual_seed(13)
env, replay = gym.make("CartPole-v1"), Replay(500)
net = nn.Sequential(nn.Linear(4, 40), nn.SiLU(), nn.Linear(40, 2))
frozen = copy.deepcopy(net)
opt = torch.optim.Adam(net.parameters(), lr=2e-3)
obs, _ = env.reset(seed=13)

for t in range(500):
    best = net(torch.tensor(obs)).argmax().item()
    action = random.randrange(2) if random.random() < 0.4 else best
    nxt, reward, terminated, truncated, _ = env.step(action)
    replay.push(obs, action, reward, nxt, terminated)
    obs = env.reset()[0] if terminated or truncated else nxt
    if t > 100 and t % 2:
        s, a, r, s2, end = replay.sample(32)
        with torch.no_grad():
            y = r + 0.99 * (1 - end) * frozen(s2)[range(32), net(s2).argmax(1)]
        loss = F.smooth_l1_loss(net(s)[range(32), a], y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    if t % 50 == 0:
        frozen.load_state_dict(net.state_dict())

print(loss.item())
