"""Correct: the cross-entropy method imitates the best whole episodes and drops the others."""
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
import torch
from torch import nn


@dataclass
class Episode:
    states: list = field(default_factory=list)
    actions: list = field(default_factory=list)
    score: float = 0.0


torch.manual_seed(18)
rng = np.random.default_rng(18)
env = gym.make("CartPole-v1", max_episode_steps=50)
net = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 2))
opt = torch.optim.Adam(net.parameters(), lr=1e-2)


def play():
    episode, over = Episode(), False
    obs, _ = env.reset(seed=int(rng.integers(10**6)))
    while not over:
        with torch.no_grad():
            probs = net(torch.tensor(obs)).double().softmax(0).numpy()
        action = int(rng.choice(2, p=probs))
        episode.states.append(obs)
        episode.actions.append(action)
        obs, reward, terminated, truncated, _ = env.step(action)
        episode.score += reward
        over = terminated or truncated
    return episode


elites = []
for generation in range(6):
    fresh = [play() for _ in range(8)]
    elites = sorted(fresh + elites[:1], key=lambda e: -e.score)[:3]
    states = torch.tensor(np.concatenate([e.states for e in elites]))
    actions = torch.tensor(np.concatenate([e.actions for e in elites]))
    for _ in range(4):
        loss = nn.functional.cross_entropy(net(states), actions)
        opt.zero_grad()
        loss.backward()
        opt.step()
print("mean score", np.mean([e.score for e in fresh]))
