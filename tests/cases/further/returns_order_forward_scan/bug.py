import itertools

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


def discounted(rewards, gamma=0.97):
    sums = itertools.accumulate(rewards, lambda g, r: r + gamma * g)
    return torch.tensor(list(sums))


np.random.seed(111)
torch.manual_seed(111)
env = gym.make("CartPole-v1")
policy = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2), nn.Softmax(-1))
value = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 1))
policy_opt = torch.optim.Adam(policy.parameters(), lr=2e-3)
value_opt = torch.optim.Adam(value.parameters(), lr=1e-2)

for episode in range(50):
    obs, _ = env.reset(seed=episode)
    history, over = [], False
    while not over:
        action = int(np.random.rand() < policy(torch.tensor(obs))[1].item())
        nxt, reward, terminated, truncated, _ = env.step(action)
        history.append((torch.tensor(obs), action, reward * 0.1))
        obs, over = nxt, terminated or truncated
    states, actions, rewards = zip(*history)
    states, returns = torch.stack(states), discounted(rewards)
    error = returns - value(states).squeeze(1)
    value_opt.zero_grad()
    error.pow(2).mean().backward()
    value_opt.step()
    picked = policy(states)[range(len(actions)), list(actions)]
    policy_opt.zero_grad()
    (-picked.log() @ error.detach()).backward()
    policy_opt.step()

print("last length", len(history))
