"""PPO on CartPole, with a memory that would also serve a DQN.

It should keep the pole up for hundreds of steps.
As it is, no error is raised, and the pole falls within about 10.
Repaired, the greedy return is over 400.

Usage: python 15_shuffled_returns.py [SEED]
"""

import random
import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA = 0.99


class Memory(list):
    def sample(self, count: int) -> list[tuple]:
        return random.sample(self, count)

    def flush(self) -> list[tuple]:
        steps = self.sample(len(self))
        self.clear()
        return steps


def play(greedy: bool = False) -> list[tuple]:
    obs, _ = env.reset()
    steps, done = [], False
    while not done:
        with torch.no_grad():
            logits = actor(torch.from_numpy(obs))
        action = (logits.argmax() if greedy else Categorical(logits=logits).sample()).item()
        next_obs, reward, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
        steps.append((obs, action, reward, done))
        obs = next_obs
    return steps


def learn(steps: list[tuple]):
    columns = (torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*steps))
    obs, action, reward, done = columns
    with torch.no_grad():
        returns = reward.clone()
        for t in reversed(range(len(steps) - 1)):
            returns[t] += GAMMA * returns[t + 1] * (1.0 - done[t])
        old_log_prob = Categorical(logits=actor(obs)).log_prob(action)
        advantage = returns - critic(obs).squeeze(1)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)

    for _ in range(10):
        ratio = (Categorical(logits=actor(obs)).log_prob(action) - old_log_prob).exp()
        actor_loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        critic_loss = F.mse_loss(critic(obs).squeeze(1), returns)
        optimizer.zero_grad()
        (actor_loss + critic_loss).backward()
        optimizer.step()


torch.manual_seed(SEED)
random.seed(SEED)
env = gym.make("CartPole-v1")
env.reset(seed=SEED)
actor, critic = (nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, n)) for n in (2, 1))
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=0.005)
memory = Memory()

for update in range(1, 41):
    optimizer.param_groups[0]["lr"] = 0.005 * (1 - update / 41)
    episodes = 0
    while len(memory) < 1500:
        memory.extend(play())
        episodes += 1
    # Every step earns 1, so an episode's return is its length.
    print(f"update {update}: mean return {len(memory) / episodes:.1f}")
    learn(memory.flush())

scores = [len(play(greedy=True)) for _ in range(20)]
print(f"greedy return over 20 episodes: {np.mean(scores):.1f}")
