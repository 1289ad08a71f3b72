import random

import gymnasium as gym
import torch
import torch.nn as nn


class Corridor(gym.Env):
    observation_space = gym.spaces.Discrete(7)
    action_space = gym.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(2, 5))
        return self.cell, {}

    def step(self, action):
        self.cell += action - 1
        reward = {0: -1.0, 6: 1.0}.get(self.cell, -0.02)
        return self.cell, reward, self.cell in (0, 6), False, {}


class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 8)
        self.head = nn.Linear(8, 3)

    def forward(self, cell):
        return self.head(self.embed(torch.tensor(cell)).tanh())

    def pick(self, cell):
        if random.random() < 0.2:
            return random.randrange(3)
        ranking = self.forward(cell).argsort(descending=True)
        return ranking[0].item()


random.seed(5)
torch.manual_seed(5)
world, agent = Corridor(), Learner()
sgd = torch.optim.SGD(agent.parameters(), lr=0.03)
cell, _ = world.reset(seed=5)
move = agent.pick(cell)

for _ in range(200):
    cell2, reward, over, _, _ = world.step(move)
    move2 = agent.pick(cell2)
    later = 0.0 if over else agent.forward(cell2)[move2].item()
    error = reward + 0.9 * later - agent.forward(cell)[move]
    sgd.zero_grad()
    error.pow(2).backward()
    sgd.step()
    cell, move = cell2, move2
    if over:
        cell, _ = world.reset()
        move = agent.pick(cell)

print(agent.forward(3).tolist())
