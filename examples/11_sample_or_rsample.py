"""Soft actor-critic on Pendulum, with one critic and a fixed temperature.

It should swing the pendulum up and hold it there, for a return above -250.
As it is, no error is raised, but the greedy return stays below -1000.
Repaired, the greedy return is about -150.

Usage: python 11_sample_or_rsample.py [SEED]
"""

import sys
from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA, TAU, ALPHA = 0.98, 0.02, 0.01


class MLP(nn.Module):
    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
        self.head = nn.Linear(64, outputs)

    def forward(self, *inputs: torch.Tensor):
        return self.head(self.hidden(torch.cat(inputs, dim=-1))).squeeze(-1)


def draw(obs: torch.Tensor):
    mean, log_std = actor(obs).chunk(2, dim=-1)
    normal = torch.distributions.Normal(mean, log_std.clamp(-5.0, 1.0).exp())
    raw = normal.sample()
    action = raw.tanh()
    return action, (normal.log_prob(raw) - (1.0 - action.square() + 1e-6).log()).sum(dim=-1)


def learn(batch: list[tuple]):
    columns = (torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*batch))
    obs, action, reward, next_obs, terminated = columns
    with torch.no_grad():
        next_action, next_log_prob = draw(next_obs)
        next_value = target_critic(next_obs, next_action) - ALPHA * next_log_prob
        target = reward + GAMMA * next_value * (1.0 - terminated)
    critic_optimizer.zero_grad()
    F.mse_loss(critic(obs, action), target).backward()
    critic_optimizer.step()

    new_action, log_prob = draw(obs)
    actor_optimizer.zero_grad()
    (ALPHA * log_prob - critic(obs, new_action)).mean().backward()
    actor_optimizer.step()
    with torch.no_grad():
        for old, new in zip(target_critic.parameters(), critic.parameters()):
            old.lerp_(new, TAU)


def play(training: bool) -> float:
    obs, _ = env.reset()
    score, done = 0.0, False
    while not done:
        with torch.no_grad():
            x = torch.from_numpy(obs)
            action = (draw(x)[0] if training else actor(x)[:1].tanh()).numpy()
        next_obs, reward, terminated, truncated, _ = env.step(2 * action)
        if training:
            replay.append((obs, action, reward / 10, next_obs, terminated))
            if len(replay) >= 500:
                learn([replay[i] for i in torch.randint(len(replay), (64,)).tolist()])
        obs, score, done = next_obs, score + reward, terminated or truncated
    return score


torch.manual_seed(SEED)
env = gym.make("Pendulum-v1")
env.reset(seed=SEED)
actor, critic = MLP(inputs=3, outputs=2), MLP(inputs=4, outputs=1)
target_critic = deepcopy(critic)
actor_optimizer = torch.optim.Adam(actor.parameters(), lr=1e-3)
critic_optimizer = torch.optim.Adam(critic.parameters(), lr=3e-3)
replay = []

for episode in range(1, 31):
    print(f"episode {episode}: return {play(training=True):.0f}")
scores = [play(training=False) for _ in range(20)]
print(f"greedy return over 20 episodes: {np.mean(scores):.1f}")
