"""DDPG on Pendulum, with a target network for the critic.

It should swing the pendulum up and hold it there, for a return above -250.
As it is, it stops at the first update with "modified by an inplace operation".
Repaired, the greedy return is about -150.

Usage: python 05_ppo_shared_encoder.py [SEED]
"""

import sys
from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA, TAU = 0.98, 0.02


class MLP(nn.Module):
    def __init__(self, inputs: int):
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
        self.head = nn.Linear(64, 1)

    def forward(self, *inputs: torch.Tensor):
        return self.head(self.hidden(torch.cat(inputs, dim=-1)))


def learn(batch: list[tuple]):
    columns = (torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*batch))
    obs, action, reward, next_obs, terminated = columns
    with torch.no_grad():
        next_q = target_critic(next_obs, 2 * actor(next_obs).tanh()).squeeze(1)
        target = reward + GAMMA * next_q * (1.0 - terminated)
    critic_loss = F.mse_loss(critic(obs, action).squeeze(1), target)
    actor_loss = -critic(obs, 2 * actor(obs).tanh()).mean()

    critic_optimizer.zero_grad()
    critic_loss.backward()
    critic_optimizer.step()

    actor_optimizer.zero_grad()
    actor_loss.backward()
    actor_optimizer.step()

    with torch.no_grad():
        for old, new in zip(target_critic.parameters(), critic.parameters()):
            old.lerp_(new, TAU)


def play(training: bool) -> float:
    obs, _ = env.reset()
    score, done = 0.0, False
    while not done:
        with torch.no_grad():
            action = 2 * actor(torch.from_numpy(obs)).tanh().numpy()
        if training:
            action = np.clip(action + rng.normal(0.0, 0.4), -2.0, 2.0)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        if training:
            replay.append((obs, action, reward / 10, next_obs, terminated))
            if len(replay) >= 500:
                learn([replay[i] for i in rng.integers(len(replay), size=64)])
        obs, done = next_obs, terminated or truncated
        score += reward
    return score


torch.manual_seed(SEED)
rng = np.random.default_rng(SEED)
env = gym.make("Pendulum-v1")
env.reset(seed=SEED)
actor, critic = MLP(inputs=3), MLP(inputs=4)
target_critic = deepcopy(critic)
actor_optimizer = torch.optim.Adam(actor.parameters(), lr=1e-3)
critic_optimizer = torch.optim.Adam(critic.parameters(), lr=3e-3)
replay = []

for episode in range(1, 36):
    print(f"episode {episode}: return {play(training=True):.0f}")
scores = [play(training=False) for _ in range(20)]
print(f"greedy return over 20 episodes: {np.mean(scores):.1f}")
