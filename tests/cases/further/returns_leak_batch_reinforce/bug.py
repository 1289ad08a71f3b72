import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
from torch.distributions import Categorical


def discount(rewards, ends, gamma):
    out = np.zeros(len(rewards), dtype=np.float32)
    running = 0.0
    for t in range(len(rewards) - 1, -1, -1):
        running = rewards[t] + gamma * running
        out[t] = running
    return out


torch.manual_seed(101)
env = gym.make("CartPole-v1")
logits_net = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 2))
optimizer = torch.optim.Adam(logits_net.parameters(), lr=3e-3)
obs, _ = env.reset(seed=101)

for epoch in range(18):
    batch_obs, batch_acts, batch_rews, batch_ends = [], [], [], []
    while sum(batch_ends) < 4:
        act = Categorical(logits=logits_net(torch.tensor(obs))).sample().item()
        batch_obs.append(obs)
        obs, rew, terminated, truncated, _ = env.step(act)
        batch_acts.append(act)
        batch_rews.append(rew)
        batch_ends.append(terminated or truncated)
        if batch_ends[-1]:
            obs, _ = env.reset()
    weights = discount(batch_rews, batch_ends, 0.99)
    weights = torch.tensor((weights - weights.mean()) / weights.std())
    dist = Categorical(logits=logits_net(torch.tensor(np.array(batch_obs))))
    loss = -(dist.log_prob(torch.tensor(batch_acts)) * weights).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(epoch, len(batch_rews) / 4)
