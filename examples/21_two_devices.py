"""DQN on CartPole, with episodes of at most 200 steps.

It should keep the pole up for over 100 steps.
As it is, no error is raised on any device, and the pole soon falls.

Usage: python 21_two_devices.py [SEED]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA = 0.99
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class QNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(n, 64).to(DEVICE) for n in (4, 64)]
        self.head = nn.Linear(64, 2)

    def forward(self, x: torch.Tensor):
        for layer in self.layers:
            x = layer(x).relu()
        return self.head(x)


@torch.no_grad()
def best_action(obs: np.ndarray) -> int:
    return online(torch.from_numpy(obs).to(DEVICE)).argmax().item()


def learn(batch: list[tuple]):
    columns = (torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*batch))
    obs, action, reward, next_obs, done = (column.to(DEVICE) for column in columns)
    q = online(obs).gather(1, action.long().unsqueeze(1)).squeeze(1)
    with torch.no_grad():
        target = reward + GAMMA * target_net(next_obs).max(dim=1).values * (1.0 - done)
    loss = F.smooth_l1_loss(q, target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


torch.manual_seed(SEED)
rng = np.random.default_rng(SEED)
env = gym.make("CartPole-v1", max_episode_steps=200)
env = gym.wrappers.RecordEpisodeStatistics(env, buffer_length=10)
online, target_net = QNetwork().to(DEVICE), QNetwork().to(DEVICE)
target_net.load_state_dict(online.state_dict())
optimizer = torch.optim.Adam(online.parameters(), lr=2e-3)
replay = []

obs, _ = env.reset(seed=SEED)
for step in range(1, 8001):
    epsilon = max(0.05, 1.0 - step / 2000)
    action = int(rng.integers(2)) if rng.random() < epsilon else best_action(obs)
    next_obs, reward, done, truncated, _ = env.step(action)
    replay.append((obs, action, reward, next_obs, done))
    obs = env.reset()[0] if done or truncated else next_obs

    if step >= 500 and step % 2 == 0:
        learn([replay[i] for i in rng.integers(len(replay), size=64)])
    if step % 400 == 0:
        target_net.load_state_dict(online.state_dict())
    if step % 1000 == 0:
        print(f"step {step}: mean return {np.mean(env.return_queue):.1f}")

for _ in range(10):
    obs, _ = env.reset()
    over = False
    while not over:
        obs, _, terminated, truncated, _ = env.step(best_action(obs))
        over = terminated or truncated
print(f"greedy return over 10 episodes: {np.mean(env.return_queue):.1f}")
