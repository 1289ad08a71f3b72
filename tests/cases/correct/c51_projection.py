"""Correct: terminal rows collapse the shifted support onto the reward before the projection."""
import copy
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

ATOMS, LOW, HIGH, GAMMA = 21, 0.0, 20.0, 0.95
random.seed(4)
torch.manual_seed(4)
support = torch.linspace(LOW, HIGH, ATOMS)
gap = (HIGH - LOW) / (ATOMS - 1)
env = gym.make("CartPole-v1", max_episode_steps=25)
net = nn.Sequential(
    nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2 * ATOMS), nn.Unflatten(-1, (2, ATOMS))
)
lagged = copy.deepcopy(net)
opt = torch.optim.Adam(net.parameters(), lr=2e-3)
replay, rows = [], torch.arange(32)


@torch.no_grad()
def projected(r, s2, terminal):
    probs = lagged(s2).softmax(-1)
    probs = probs[rows, (probs @ support).argmax(1)]
    moved = (r[:, None] + GAMMA * (~terminal)[:, None] * support).clamp(LOW, HIGH)
    share = (1 - (moved[:, :, None] - support).abs() / gap).clamp(min=0)
    return torch.einsum("bj,bjk->bk", probs, share)


obs, _ = env.reset(seed=4)
for t in range(320):
    if random.random() < max(0.1, 1 - t / 200):
        action = random.randrange(2)
    else:
        with torch.no_grad():
            action = int((net(torch.tensor(obs)).softmax(-1) @ support).argmax())
    nxt, reward, terminated, truncated, _ = env.step(action)
    replay.append((obs, action, np.float32(reward), nxt, terminated))
    obs = env.reset()[0] if terminated or truncated else nxt
    if t >= 60 and t % 2 == 0:
        s, a, r, s2, d = (torch.tensor(np.array(c)) for c in zip(*random.sample(replay, 32)))
        loss = -(projected(r, s2, d) * net(s).log_softmax(-1)[rows, a]).sum(1).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
    if t % 50 == 0:
        lagged.load_state_dict(net.state_dict())
print("cross-entropy", loss.item())
