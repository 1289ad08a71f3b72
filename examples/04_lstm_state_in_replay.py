"""Recurrent Q-learning on a memory game, with one update every ten steps.

It should name the right card on 48 of an episode's 50 steps: the first two have no answer.
As it is, it stops at the second update with "Trying to backward through the graph a second time".
Repaired, the greedy return is 48.

Usage: python 04_lstm_state_in_replay.py [SEED]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA = 0.5


class TwoBack(gym.Env):
    """Each step shows one of four cards. Naming the card of two steps ago earns 1."""

    observation_space = gym.spaces.Discrete(4)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cards = [int(self.np_random.integers(4))]
        return self.cards[-1], {}

    def step(self, action):
        reward = float(len(self.cards) > 2 and action == self.cards[-3])
        self.cards.append(int(self.np_random.integers(4)))
        return self.cards[-1], reward, False, False, {}


class RecurrentQNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(4, 8)
        self.gru = nn.GRUCell(8, 32)
        self.head = nn.Linear(32, 4)

    def forward(self, card: int, memory: torch.Tensor):
        memory = self.gru(self.embedding(torch.tensor(card)), memory)
        return self.head(memory), memory


torch.manual_seed(SEED)
rng = np.random.default_rng(SEED)
env = gym.wrappers.TimeLimit(TwoBack(), max_episode_steps=50)
env.reset(seed=SEED)
net = RecurrentQNetwork()
optimizer = torch.optim.Adam(net.parameters(), lr=0.005)

for episode in range(1, 201):
    card, _ = env.reset()
    memory, errors, score, done = torch.zeros(32), [], 0.0, False
    while not done:
        q, memory = net(card, memory)
        action = int(rng.integers(4) if rng.random() < 0.2 else q.argmax())
        card, reward, terminated, truncated, _ = env.step(action)
        with torch.no_grad():
            next_q, _ = net(card, memory)
            target = reward + GAMMA * next_q.max() * (1.0 - terminated)
        errors.append(q[action] - target)
        score += reward
        done = terminated or truncated

        if len(errors) == 10 or done:
            loss = torch.stack(errors).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            errors = []
    if episode % 20 == 0:
        print(f"episode {episode}: return {score:.0f}")

total = 0.0
for _ in range(20):
    card, _ = env.reset()
    memory, done = torch.zeros(32), False
    while not done:
        q, memory = net(card, memory)
        card, reward, terminated, truncated, _ = env.step(q.argmax().item())
        total += reward
        done = terminated or truncated
print(f"greedy return over 20 episodes: {total / 20:.1f}")
