import copy
import random
from collections import deque

import gymnasium as gym
import torch
import torch.nn as nn
import torch.nn.functional as F


class NStep:
    def __init__(self, n, gamma):
        self.n, self.gamma, self.window, self.ready = n, gamma, deque(), []

    def emit(self):
        total = sum(self.gamma**k * step[2] for k, step in enumerate(self.window))
        *_, landing, terminal = self.window[-1]
        factor = 0.0 if terminal else self.gamma ** len(self.window)
        state, action, *_ = self.window.popleft()
        self.ready.append((state, action, total, landing, factor))

    def add(self, step, over):
        self.window.append(step)
        while len(self.window) == self.n:
            self.emit()


random.seed(7)
torch.manual_seed(7)
env = gym.make("FrozenLake-v1", is_slippery=False)
q = nn.Sequential(nn.Embedding(16, 12), nn.ReLU(), nn.Linear(12, 4))
q_old = copy.deepcopy(q).requires_grad_(False)
opt = torch.optim.Adam(q.parameters(), lr=3e-3)
store = NStep(3, 0.9)
cell, _ = env.reset(seed=7)

for t in range(600):
    move = random.randrange(4) if random.random() < 0.6 else int(q(torch.tensor(cell)).argmax())
    after, reward, terminated, truncated, _ = env.step(move)
    shaped = reward - 0.02 - 0.5 * (terminated and not reward)
    store.add((cell, move, shaped, after, terminated), terminated or truncated)
    cell = env.reset()[0] if terminated or truncated else after
    if t > 50 and t % 3 == 0:
        s, a, g, s_n, factor = map(torch.tensor, zip(*random.sample(store.ready, 32)))
        loss = F.mse_loss(q(s)[range(32), a], g + factor * q_old(s_n).amax(1))
        opt.zero_grad()
        loss.backward()
        opt.step()
    if t % 60 == 0:
        q_old.load_state_dict(q.state_dict())

print(loss.item())
