"""Correct: PPO scores the unit Beta sample, and recomputes GAE with the critic of each epoch."""
import gymnasium as gym
import numpy as np
import torch
from torch import nn

torch.manual_seed(24)
env = gym.make("Pendulum-v1", max_episode_steps=30)
actor = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 2), nn.Softplus())
critic = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1), nn.Flatten(0))
opt = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=2e-3)


def policy(s):
    alpha, beta = (actor(s) + 1).unbind(-1)
    return torch.distributions.Beta(alpha, beta)


obs, _ = env.reset(seed=24)
for iteration in range(4):
    rows = []
    for _ in range(80):
        with torch.no_grad():
            dist = policy(torch.tensor(obs))
            unit = dist.sample()
            logp = dist.log_prob(unit).item()
        torque = np.array([4 * unit.item() - 2], np.float32)
        after, reward, terminated, truncated, _ = env.step(torque)
        done = terminated or truncated
        rows.append((obs, unit.item(), logp, (reward + 8) / 8, after, terminated, done))
        obs = env.reset()[0] if done else after
    s, u, old, r, s2, dead, cut = (torch.tensor(np.array(c, np.float32)) for c in zip(*rows))
    for epoch in range(4):
        with torch.no_grad():
            v = critic(s)
            adv = r + 0.95 * (1 - dead) * critic(s2) - v
            for t in range(78, -1, -1):
                adv[t] += 0.95 * 0.9 * (1 - cut[t]) * adv[t + 1]
            target = adv + v
            adv = (adv - adv.mean()) / (adv.std() + 1e-8)
        for i in torch.randperm(80).chunk(2):
            dist = policy(s[i])
            ratio = (dist.log_prob(u[i]) - old[i]).exp()
            gain = torch.min(ratio * adv[i], ratio.clamp(0.8, 1.2) * adv[i])
            loss = 0.5 * (critic(s[i]) - target[i]).square() - gain - 0.01 * dist.entropy()
            opt.zero_grad()
            loss.mean().backward()
            opt.step()
