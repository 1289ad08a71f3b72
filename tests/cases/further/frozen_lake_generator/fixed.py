import random
from typing import NamedTuple

import gymnasium as gym
import torch
import torch.nn.functional as F


class Step(NamedTuple):
    cell: int
    move: int
    reward: float
    next_cell: int
    terminal: bool


def encode(cells):
    return F.one_hot(torch.tensor(cells), 9).float()


def play(env, net, seed):
    cell, _ = env.reset(seed=seed)
    while True:
        with torch.no_grad():
            best = int(net(encode(cell)).argmax())
        move = random.randrange(4) if random.random() < 0.8 else best
        next_cell, reward, terminal, timeout, _ = env.step(move)
        yield Step(cell, move, float(reward), next_cell, terminal)
        if terminal or timeout:
            return
        cell = next_cell


random.seed(108)
torch.manual_seed(108)
lake = gym.make("FrozenLake-v1", desc=["SFF", "FFF", "HFG"], is_slippery=False)
net = torch.nn.Sequential(torch.nn.Linear(9, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))
adam = torch.optim.Adam(net.parameters(), lr=0.01)
steps = []
for episode in range(70):
    steps.extend(play(lake, net, episode))
    if len(steps) < 32:
        continue
    batch = Step(*zip(*random.sample(steps, 32)))
    ahead = net(encode(batch.next_cell)).detach().max(-1).values
    ahead[torch.tensor(batch.terminal)] = 0
    guess = net(encode(batch.cell))[torch.arange(32), torch.tensor(batch.move)]
    loss = F.mse_loss(guess, torch.tensor(batch.reward) + 0.9 * ahead)
    adam.zero_grad()
    loss.backward()
    adam.step()
print("reward in memory:", sum(s.reward for s in steps))
