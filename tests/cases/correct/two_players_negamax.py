"""Correct: self-play in a game of two players, where the next state's value is the opponent's."""
import random

import torch
from torch import nn


class Pile:
    """The players take turns to remove some sand. Whoever empties the pile wins."""

    def reset(self):
        self.left = random.uniform(2, 6)
        return [self.left]

    def step(self, action):
        self.left -= 0.5 + action
        return [self.left], float(self.left <= 0), self.left <= 0


random.seed(0)
torch.manual_seed(0)
game, memory = Pile(), []
q = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 2))
optimizer = torch.optim.Adam(q.parameters(), 1e-2)
state = game.reset()
for t in range(300):
    action = random.randrange(2) if random.random() < 0.3 else q(torch.tensor(state)).argmax().item()
    after, reward, done = game.step(action)
    memory.append((state, action, reward, after, done))
    state = game.reset() if done else after
    if t >= 50:
        s, a, r, s2, end = map(torch.tensor, zip(*random.sample(memory, 32)))
        target = r - 0.95 * q(s2).detach().amax(1) * ~end
        optimizer.zero_grad()
        nn.functional.mse_loss(q(s)[range(32), a], target).backward()
        optimizer.step()
