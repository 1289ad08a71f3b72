"""Correct: close states share tile features, and the target averages over the acting policy."""
import gymnasium as gym
import numpy as np
import torch
from torch import nn

TILINGS, SIDE, EPSILON = 4, 7, 0.1
rng = np.random.default_rng(10)
torch.manual_seed(10)
env = gym.make("MountainCar-v0", max_episode_steps=60)
low, high = env.observation_space.low, env.observation_space.high
q = nn.Linear(TILINGS * SIDE * SIDE, 3, bias=False)
nn.init.zeros_(q.weight)  # optimistic, since every reward is negative
opt = torch.optim.SGD(q.parameters(), lr=0.4 / TILINGS)


def tiles(obs):
    features = torch.zeros(TILINGS, SIDE, SIDE)
    scaled = (obs - low) / (high - low) * (SIDE - 1)
    for k in range(TILINGS):
        i, j = (scaled + np.array([k, 3 * k % TILINGS]) / TILINGS).astype(int)
        features[k, i, j] = 1
    return features.flatten()


@torch.no_grad()
def evaluate(features):
    values = q(features).double().numpy()
    best = values == values.max()
    return values, EPSILON / 3 + (1 - EPSILON) * best / best.sum()


for episode in range(3):
    x = tiles(env.reset(seed=episode)[0])
    over = False
    while not over:
        action = int(rng.choice(3, p=evaluate(x)[1]))
        obs, target, terminated, truncated, _ = env.step(action)
        x_next = tiles(obs)
        if not terminated:
            values, probs = evaluate(x_next)
            target += 0.99 * float(values @ probs)
        opt.zero_grad()
        (0.5 * (target - q(x)[action]) ** 2).backward()
        opt.step()
        x, over = x_next, terminated or truncated
print("lowest weight", q.weight.min().item())
