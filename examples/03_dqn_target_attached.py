"""Q-learning on the slippery frozen lake, with a replay buffer and a single network.

It should reach the goal in about 3 episodes of 4, and value the start at about 0.54.
As it is, no error is raised, but the start is valued below 0.1 and the greedy return is about 0.4.
Repaired, the value is near 0.54, and the greedy return is about 0.7.

Usage: python 03_dqn_target_attached.py [SEED]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA = 0.99
STEPS = 32_000


class QNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 4))

    def forward(self, state: torch.Tensor):
        return self.layers(F.one_hot(state, 16).float())


@torch.no_grad()
def best_action(state: int) -> int:
    return net(torch.tensor(state)).argmax().item()


def learn(batch: list[tuple]):
    state, action, reward, next_state, terminated = map(torch.tensor, zip(*batch))
    q = net(state).gather(1, action.unsqueeze(1)).squeeze(1)
    next_q = net(next_state).max(dim=1).values
    target = reward + GAMMA * next_q * (1.0 - terminated)
    loss = F.mse_loss(q, target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


torch.manual_seed(SEED)
rng = np.random.default_rng(SEED)
env = gym.make("FrozenLake-v1", is_slippery=True)
net = QNetwork()
optimizer = torch.optim.Adam(net.parameters(), lr=1e-3)
replay, scores = [], []

state, _ = env.reset(seed=SEED)
for step in range(1, STEPS + 1):
    epsilon = max(0.1, 1.0 - 2 * step / STEPS)
    action = int(rng.integers(4)) if rng.random() < epsilon else best_action(state)
    next_state, reward, terminated, truncated, _ = env.step(action)
    replay.append((state, action, float(reward), next_state, float(terminated)))
    state = next_state
    if terminated or truncated:
        scores.append(reward)
        state, _ = env.reset()

    if step >= 1000 and step % 8 == 0:
        learn([replay[i] for i in rng.integers(len(replay), size=128)])
    if step % 4000 == 0:
        mean, start = np.mean(scores[-100:]), net(torch.tensor(0)).max().item()
        print(f"step {step}: mean return {mean:.2f}, value of the start {start:.2f}")

total = 0.0
for _ in range(300):
    state, _ = env.reset()
    done = False
    while not done:
        state, reward, terminated, truncated, _ = env.step(best_action(state))
        total += reward
        done = terminated or truncated
print(f"greedy return over 300 episodes: {total / 300:.2f}")
