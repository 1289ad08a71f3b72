"""DQN on Pendulum, with a choice of three torques and any number of hidden layers.

It should swing the pendulum up and hold it there, for a return above -250.
As it is, no error is raised, but the greedy return stays below -600.
Repaired, the greedy return is about -150.

Usage: python 12_optimizer_wrong_tensor.py [SEED]
"""

import sys
from copy import deepcopy
from itertools import pairwise

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA = 0.95
TORQUES = np.array([[-2.0], [0.0], [2.0]], dtype=np.float32)


class QNetwork(nn.Module):
    def __init__(self, sizes: list[int]):
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(n_in, n_out) for n_in, n_out in pairwise(sizes))
        self.head = nn.Linear(sizes[-1], len(TORQUES))

    def forward(self, x: torch.Tensor):
        for layer in self.hidden:
            x = F.relu(layer(x))
        return self.head(x)


@torch.no_grad()
def best_action(obs: np.ndarray) -> int:
    return online(torch.from_numpy(obs)).argmax().item()


def learn(batch: list[tuple]):
    columns = (torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*batch))
    obs, action, reward, next_obs, terminated = columns
    q = online(obs).gather(1, action.long().unsqueeze(1)).squeeze(1)
    with torch.no_grad():
        next_q = target_net(next_obs).max(dim=1).values
        target = reward + GAMMA * next_q * (1.0 - terminated)
    loss = F.mse_loss(q, target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


torch.manual_seed(SEED)
rng = np.random.default_rng(SEED)
env = gym.make("Pendulum-v1")
env.reset(seed=SEED)
target_net = QNetwork(sizes=[3, 64, 64])
online = QNetwork(sizes=[3, 64, 64])
optimizer = torch.optim.Adam(online.parameters(), lr=2e-3)
online = deepcopy(target_net)  # both networks start with the same weights
replay = []

for episode in range(1, 41):
    obs, _ = env.reset()
    score, done = 0.0, False
    while not done:
        action = rng.integers(len(TORQUES)) if rng.random() < 0.1 else best_action(obs)
        next_obs, reward, terminated, truncated, _ = env.step(TORQUES[action])
        replay.append((obs, action, reward / 10, next_obs, terminated))
        obs, done = next_obs, terminated or truncated
        score += reward
        if len(replay) >= 500:
            learn([replay[i] for i in rng.integers(len(replay), size=64)])
        if len(replay) % 100 == 0:
            target_net.load_state_dict(online.state_dict())
    if episode % 5 == 0:
        print(f"episode {episode}: return {score:.0f}")

total = 0.0
for _ in range(20):
    obs, _ = env.reset()
    done = False
    while not done:
        obs, reward, terminated, truncated, _ = env.step(TORQUES[best_action(obs)])
        total += reward
        done = terminated or truncated
print(f"greedy return over 20 episodes: {total / 20:.1f}")
