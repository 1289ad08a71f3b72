"""PPO on CartPole, with twenty epochs over each batch of whole episodes.

It should keep the pole up for all 500 steps.
As it is, it stops in the first update with "Trying to backward through the graph a second time".
Repaired, the greedy return is 500.

Usage: python 09_ppo_freed_graph.py [SEED]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA, LAMBDA = 0.98, 0.9


class MLP(nn.Module):
    def __init__(self, outputs: int):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, outputs))

    def forward(self, obs: torch.Tensor):
        return self.layers(obs)


def play(greedy: bool = False) -> list[tuple]:
    obs, _ = env.reset()
    steps, done = [], False
    while not done:
        with torch.no_grad():
            logits = actor(torch.from_numpy(obs))
        action = (logits.argmax() if greedy else Categorical(logits=logits).sample()).item()
        next_obs, reward, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
        steps.append((obs, action, reward, next_obs, terminated, done))
        obs = next_obs
    return steps


def learn(steps: list[tuple]):
    columns = (torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*steps))
    obs, action, reward, next_obs, terminated, done = columns
    old_log_prob = Categorical(logits=actor(obs)).log_prob(action)
    with torch.no_grad():
        value, next_value = critic(obs).squeeze(1), critic(next_obs).squeeze(1)
        advantage = reward + GAMMA * next_value * (1.0 - terminated) - value
        for t in reversed(range(len(steps) - 1)):
            advantage[t] += GAMMA * LAMBDA * advantage[t + 1] * (1.0 - done[t])
        returns = value + advantage
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)

    for _ in range(20):
        ratio = (Categorical(logits=actor(obs)).log_prob(action) - old_log_prob).exp()
        actor_loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        critic_loss = F.mse_loss(critic(obs).squeeze(1), returns)
        optimizer.zero_grad()
        (actor_loss + critic_loss).backward()
        optimizer.step()


torch.manual_seed(SEED)
env = gym.make("CartPole-v1")
env.reset(seed=SEED)
actor, critic = MLP(outputs=2), MLP(outputs=1)
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=0.005)

for update in range(1, 31):
    steps, episodes = [], 0
    while len(steps) < 1000:
        steps += play()
        episodes += 1
    # Every step earns 1, so an episode's return is its length.
    print(f"update {update}: mean return {len(steps) / episodes:.1f}")
    learn(steps)

scores = [len(play(greedy=True)) for _ in range(20)]
print(f"greedy return over 20 episodes: {np.mean(scores):.1f}")
