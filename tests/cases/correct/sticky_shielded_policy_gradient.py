"""Correct: stickiness and the shield belong to the dynamics, so the proposed action is scored."""
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

random.seed(20)
torch.manual_seed(20)
env = gym.make("CartPole-v1", max_episode_steps=40)
policy = nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 2))
opt = torch.optim.Adam(policy.parameters(), lr=0.01)


def actuator(obs, proposed, previous):
    if abs(obs[2]) > 0.12:
        return int(obs[2] > 0)
    return previous if random.random() < 0.25 else proposed


for update in range(8):
    inputs, proposals, returns = [], [], []
    for episode in range(3):
        obs, _ = env.reset(seed=3 * update + episode)
        executed, rewards, done = 0, [], False
        while not done:
            x = torch.tensor(np.append(obs, executed), dtype=torch.float32)
            with torch.no_grad():
                proposed = Categorical(logits=policy(x)).sample()
            executed = actuator(obs, proposed.item(), executed)
            obs, reward, terminated, truncated, _ = env.step(executed)
            inputs.append(x)
            proposals.append(proposed)
            rewards.append(reward)
            done = terminated or truncated
        for t in range(len(rewards)):
            returns.append(sum(0.97 ** k * r for k, r in enumerate(rewards[t:])))
    g = torch.tensor(returns)
    logp = Categorical(logits=policy(torch.stack(inputs))).log_prob(torch.stack(proposals))
    loss = -(logp * (g - g.mean()) / (g.std() + 1e-8)).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
