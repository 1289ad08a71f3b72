import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
from torch.distributions import Categorical


def reward_to_go(rews, gamma=0.99):
    rtgs = np.zeros(len(rews))
    for i in reversed(range(len(rews))):
        rtgs[i] = rews[i] + (gamma * rtgs[i + 1] if i + 1 < len(rews) else 0)
    return rtgs


def train(epochs=8, batch_size=160, seed=115):
    torch.manual_seed(seed)
    env = gym.make("CartPole-v1")
    env.reset(seed=seed)
    logits_net = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
    optimizer = torch.optim.Adam(logits_net.parameters(), lr=1e-2)

    def get_policy(obs):
        return Categorical(logits=logits_net(torch.as_tensor(obs)))

    for epoch in range(epochs):
        batch_obs, batch_acts, batch_rews = [], [], []
        while len(batch_obs) < batch_size:
            obs, done = env.reset()[0], False
            batch_rews.append([])
            while not done:
                act = get_policy(obs).sample().item()
                batch_obs.append(obs.copy())
                batch_acts.append(act)
                obs, rew, terminated, truncated, _ = env.step(act)
                batch_rews[-1].append(rew)
                done = terminated or truncated
        weights = reward_to_go(np.concatenate(batch_rews))
        logp = get_policy(np.array(batch_obs)).log_prob(torch.as_tensor(batch_acts))
        batch_loss = -(logp * torch.as_tensor(weights, dtype=torch.float32)).mean()
        optimizer.zero_grad()
        batch_loss.backward()
        optimizer.step()
        print("epoch: %3d  return: %.1f" % (epoch, np.mean([sum(r) for r in batch_rews])))


train()
