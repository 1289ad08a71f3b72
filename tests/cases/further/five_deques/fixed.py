import random
from collections import deque

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


class Memory:
    def __init__(self, capacity):
        self.states = deque(maxlen=capacity)
        self.actions = deque(maxlen=capacity)
        self.rewards = deque(maxlen=capacity)
        self.successors = deque(maxlen=capacity)
        self.terminals = deque(maxlen=capacity)
        self.fields = self.states, self.actions, self.rewards, self.successors, self.terminals

    def push(self, *values):
        for field, value in zip(self.fields, values):
            field.append(value)

    def draw(self, n):
        picks = random.sample(range(len(self.states)), n)
        return [torch.Tensor(np.array([field[i] for i in picks])) for field in self.fields]


random.seed(110)
torch.manual_seed(110)
game = gym.make("CartPole-v1")
network = nn.Sequential(nn.Linear(4, 30), nn.LeakyReLU(), nn.Linear(30, 2))
trainer = torch.optim.RMSprop(network.parameters(), lr=1e-3)
criterion = nn.HuberLoss()
memory = Memory(150)

state, _ = game.reset(seed=110)
for tick in range(1, 601):
    if random.random() < max(0.3, 1 - tick / 500):
        action = random.getrandbits(1)
    else:
        action = network(torch.Tensor(state)).argmax().item()
    successor, reward, terminal, timeout, _ = game.step(action)
    memory.push(state, action, reward, successor, terminal)
    state = successor
    if terminal or timeout:
        state, _ = game.reset()
    if tick > 100 and tick % 4 == 0:
        s, a, r, n, t = memory.draw(32)
        wanted = r + 0.97 * (1 - t) * network(n).max(dim=1)[0].detach()
        loss = criterion(network(s).gather(1, a.long().view(-1, 1)).view(-1), wanted)
        trainer.zero_grad()
        loss.backward()
        trainer.step()
print("final loss %.3f" % loss.item())
