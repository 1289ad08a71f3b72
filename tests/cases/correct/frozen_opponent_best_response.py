"""Correct: a best response trains on its own moves only, against a copy frozen on purpose."""
import copy

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical


class Draft(gym.Env):
    """Players alternately take a card from either end; the reward is the mover's card."""

    observation_space = gym.spaces.Box(0, 1, (6,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def view(self):
        return np.array(self.cards + [0] * (6 - len(self.cards)), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cards = self.np_random.uniform(0.1, 1, 6).tolist()
        return self.view(), {}

    def step(self, action):
        card = self.cards.pop(-1 if action else 0)
        return self.view(), card, not self.cards, False, {}


torch.manual_seed(14)
env = Draft()
player = nn.Sequential(nn.Linear(6, 24), nn.Tanh(), nn.Linear(24, 2))
opponent = copy.deepcopy(player).requires_grad_(False)
opt = torch.optim.Adam(player.parameters(), lr=1e-2)
env.reset(seed=14)
for update in range(16):
    scores, margins = [], []
    for game in range(8):
        obs, _ = env.reset()
        mine, margin, logps, over = game % 2 == 0, 0.0, [], False
        while not over:
            dist = Categorical(logits=(player if mine else opponent)(torch.tensor(obs)))
            move = dist.sample()
            obs, card, over, _, _ = env.step(move.item())
            margin += card if mine else -card
            if mine:
                logps.append(dist.log_prob(move))
            mine = not mine
        scores.append(torch.stack(logps).sum())
        margins.append(margin)
    margins = torch.tensor(margins)
    others = (margins.sum() - margins) / (len(margins) - 1)
    loss = ((others - margins) * torch.stack(scores)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
print("margin", margins.mean().item())
