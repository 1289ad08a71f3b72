import copy
import random
from collections import deque

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


class Worker:
    def __init__(self, env_id, model):
        self.env = gym.make(env_id)
        self.model = copy.deepcopy(model)
        self.obs, _ = self.env.reset(seed=11)

    @torch.inference_mode()
    def run(self, steps):
        for _ in range(steps):
            action = int(self.model(torch.tensor(self.obs)).argmax())
            if random.random() < 0.25:
                action = random.randrange(2)
            nxt, reward, terminated, truncated, _ = self.env.step(action)
            yield self.obs, action, np.float32(reward), nxt, terminated
            self.obs = self.env.reset()[0] if terminated or truncated else nxt


random.seed(14)
torch.manual_seed(14)
learner = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
target = copy.deepcopy(learner)
opt = torch.optim.Adam(learner.parameters(), lr=3e-3)
worker = Worker("CartPole-v1", learner)
pool = deque(maxlen=2000)

for cycle in range(20):
    pool.extend(list(worker.run(40)))
    for _ in range(10):
        s, a, r, s2, end = torch.utils.data.default_collate(random.sample(pool, 32))
        y = r + 0.98 * ~end * target(s2).detach().amax(1)
        loss = F.huber_loss(learner(s)[torch.arange(32), a], y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    target.load_state_dict(learner.state_dict())
    print(cycle, sum(row[4] for row in pool), "episodes")

print(loss.item())
