"""Q-learning on the frozen lake without slipping, with one update after each step.

It should reach the goal, for a return of 1, and value the start at 0.9 ** 5 = 0.59.
As it is, no error is raised, but the value of the start never moves and the greedy return is 0.
Repaired, the value is 0.59 and the greedy return is 1.

Usage: python 02_td_data.py [SEED]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA = 0.9
EPISODES = 1500


class QNetwork(nn.Module):
    def __init__(self, states: int, actions: int):
        super().__init__()
        self.states = states
        self.linear = nn.Linear(states, actions, bias=False)
        nn.init.uniform_(self.linear.weight, 0.0, 0.01)

    def forward(self, state: int):
        return self.linear(F.one_hot(torch.tensor(state), self.states).float())


def q_values(state: int) -> np.ndarray:
    return net(state).data.numpy()


torch.manual_seed(SEED)
rng = np.random.default_rng(SEED)
env = gym.make("FrozenLake-v1", is_slippery=False)
env.reset(seed=SEED)
net = QNetwork(states=16, actions=4)
optimizer = torch.optim.SGD(net.parameters(), lr=0.2)
scores = []

for episode in range(1, EPISODES + 1):
    epsilon = max(0.1, 1.0 - episode / EPISODES)
    state, _ = env.reset()
    score, done = 0.0, False
    while not done:
        q = q_values(state)
        action = int(rng.integers(4) if rng.random() < epsilon else q.argmax())
        next_state, reward, terminated, truncated, _ = env.step(action)

        target = reward + GAMMA * q_values(next_state).max() * (1.0 - terminated)
        prediction = torch.tensor(q[action], requires_grad=True)
        loss = F.mse_loss(prediction, torch.tensor(target, dtype=torch.float32))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        state, done = next_state, terminated or truncated
        score += reward

    scores.append(score)
    if episode % 150 == 0:
        mean, start = np.mean(scores[-150:]), q_values(0).max()
        print(f"episode {episode}: mean return {mean:.2f}, value of the start {start:.4f}")

# Neither the lake nor the greedy policy is random, so one episode tells all.
state, _ = env.reset()
score, done = 0.0, False
while not done:
    state, reward, terminated, truncated, _ = env.step(int(q_values(state).argmax()))
    score += reward
    done = terminated or truncated
print(f"greedy return: {score:.1f}")
