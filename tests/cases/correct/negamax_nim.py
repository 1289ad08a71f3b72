"""Correct: the next position belongs to the opponent, so its best legal value is subtracted."""
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Nim(gym.Env):
    """Players alternate taking one to three stones; whoever takes the last one wins."""

    observation_space = gym.spaces.Box(0, 1, (11,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stones = int(self.np_random.integers(5, 11))
        return np.eye(11, dtype=np.float32)[self.stones], {}

    def step(self, action):
        assert action < self.stones
        self.stones -= action + 1
        won = self.stones == 0
        return np.eye(11, dtype=np.float32)[self.stones], float(won), won, False, {}


random.seed(13)
torch.manual_seed(13)
env = Nim()
q = nn.Sequential(nn.Linear(11, 32), nn.ReLU(), nn.Linear(32, 3))
opt = torch.optim.Adam(q.parameters(), lr=1e-2)
moves = []


@torch.no_grad()
def legal_values(boards):
    illegal = torch.arange(3) >= boards.argmax(-1, keepdim=True)
    return q(boards).masked_fill(illegal, -torch.inf)


for game in range(110):
    board, _ = env.reset(seed=game)
    won = False
    while not won:
        if random.random() < 0.4:
            move = random.randrange(min(3, int(board.argmax())))
        else:
            move = legal_values(torch.tensor(board)).argmax().item()
        after, reward, won, _, _ = env.step(move)
        moves.append((board, move, np.float32(reward), after, won))
        board = after
    if len(moves) >= 32:
        s, a, r, s2, d = (torch.tensor(np.array(c)) for c in zip(*random.sample(moves, 32)))
        y = r.clone()
        y[~d] -= 0.95 * legal_values(s2[~d]).amax(1)
        loss = nn.functional.mse_loss(q(s)[torch.arange(32), a], y)
        opt.zero_grad()
        loss.backward()
        opt.step()
print("stones taken from piles 1-7:", (legal_values(torch.eye(11)[1:8]).argmax(1) + 1).tolist())
