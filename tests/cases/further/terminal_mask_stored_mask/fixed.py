import copy
import random
from collections import deque

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


class DoubleDQN:
    def __init__(self):
        self.q = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
        self.q_target = copy.deepcopy(self.q)
        self.opt = torch.optim.Adam(self.q.parameters(), lr=1e-3)
        self.memory = deque(maxlen=5000)

    def observe(self, s, a, r, s2, terminated):
        self.memory.append((s, [a], [r], s2, [0.0 if terminated else 1.0]))

    def update(self):
        batch = random.sample(self.memory, 32)
        s, a, r, s2, mask = (torch.FloatTensor(np.array(c)) for c in zip(*batch))
        with torch.no_grad():
            future = self.q_target(s2).gather(1, self.q(s2).argmax(1, keepdim=True))
            y = r + 0.99 * mask * future
        loss = F.smooth_l1_loss(self.q(s).gather(1, a.long()), y)
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()
        for slow, fast in zip(self.q_target.parameters(), self.q.parameters()):
            slow.data.copy_(0.95 * slow.data + 0.05 * fast.data)


random.seed(131)
torch.manual_seed(131)
env, agent = gym.make("CartPole-v1"), DoubleDQN()
s, _ = env.reset(seed=131)

for frame in range(450):
    a = random.randrange(2) if random.random() < 0.35 else int(agent.q(torch.tensor(s)).argmax())
    s2, r, terminated, truncated, _ = env.step(a)
    agent.observe(s, a, r, s2, terminated)
    s = env.reset()[0] if terminated or truncated else s2
    if frame > 70 and frame % 2 == 0:
        agent.update()

print(agent.q(torch.tensor(s)).tolist())
