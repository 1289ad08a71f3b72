"""DQN on CartPole, with episodes of at most 200 steps and a replay buffer of NumPy arrays.

It should keep the pole up for over 100 steps.
As it is, no error is raised, and the agent does not get there.
Repaired, the greedy return is 100 to 200.

Usage: python 16_observation_destroyed.py [SEED]
"""

import copy
import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA, STEPS = 0.99, 8000


class Replay:
    def __init__(self, capacity: int, shape: tuple):
        self.frames = np.zeros((2, capacity, *shape), dtype=np.uint8)
        self.rest = np.zeros((3, capacity), dtype=np.float32)
        self.size = 0

    def add(self, obs, action, reward, next_obs, terminated):
        self.frames[:, self.size] = np.stack([obs, next_obs])
        self.rest[:, self.size] = action, reward, terminated
        self.size += 1

    def sample(self, count: int):
        rows = rng.integers(self.size, size=count)
        return *torch.tensor(self.frames[:, rows]).float(), *torch.tensor(self.rest[:, rows])


@torch.no_grad()
def best_action(obs: np.ndarray) -> int:
    return online(torch.from_numpy(obs)).argmax().item()


def learn(obs, next_obs, action, reward, terminated):
    q = online(obs).gather(1, action.long().unsqueeze(1)).squeeze(1)
    with torch.no_grad():
        target = reward + GAMMA * target_net(next_obs).max(dim=1).values * (1.0 - terminated)
    loss = F.smooth_l1_loss(q, target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


torch.manual_seed(SEED)
rng = np.random.default_rng(SEED)
env = gym.make("CartPole-v1", max_episode_steps=200)
env = gym.wrappers.RecordEpisodeStatistics(env, buffer_length=10)
online = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))
target_net = copy.deepcopy(online)
optimizer = torch.optim.Adam(online.parameters(), lr=2e-3)
replay = Replay(STEPS, env.observation_space.shape)

obs, _ = env.reset(seed=SEED)
for step in range(1, STEPS + 1):
    epsilon = max(0.05, 1.0 - step / 2000)
    action = int(rng.integers(2)) if rng.random() < epsilon else best_action(obs)
    next_obs, reward, terminated, truncated, _ = env.step(action)
    replay.add(obs, action, reward, next_obs, terminated)
    obs = env.reset()[0] if terminated or truncated else next_obs

    if step >= 500 and step % 2 == 0:
        learn(*replay.sample(64))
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
