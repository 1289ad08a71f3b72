"""Correct: the critic learns cost, so the actor descends it; targets follow as flat vectors."""
import copy

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

torch.manual_seed(17)
rng = np.random.default_rng(17)
env = gym.make("Pendulum-v1", max_episode_steps=40)
actor = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 1), nn.Tanh())
critic = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 1))
slow_actor, slow_critic = copy.deepcopy(actor), copy.deepcopy(critic)
actor_opt = torch.optim.Adam(actor.parameters(), lr=1e-3)
critic_opt = torch.optim.Adam(critic.parameters(), lr=3e-3)
replay = np.zeros((240, 9), np.float32)
obs, _ = env.reset(seed=17)
noise = 0.0
for t in range(240):
    noise = 0.85 * noise + 0.3 * rng.normal()
    with torch.no_grad():
        torque = np.clip(2 * actor(torch.tensor(obs)).numpy() + noise, -2, 2)
    after, reward, terminated, truncated, _ = env.step(torque)
    replay[t] = [*obs, *torque, -reward / 10, *after, terminated]
    obs = after
    if terminated or truncated:
        obs, noise = env.reset()[0], 0.0
    if t < 60 or t % 3:
        continue
    batch = torch.tensor(replay[rng.integers(t + 1, size=32)])
    s, u, cost, s2, end = batch.split([3, 1, 1, 3, 1], 1)
    with torch.no_grad():
        y = cost + 0.97 * (1 - end) * slow_critic(torch.cat([s2, 2 * slow_actor(s2)], 1))
    critic_opt.zero_grad()
    (critic(torch.cat([s, u], 1)) - y).square().mean().backward()
    critic_opt.step()
    actor_opt.zero_grad()
    critic(torch.cat([s, 2 * actor(s)], 1)).mean().backward()
    actor_opt.step()
    with torch.no_grad():
        for fast, slow in ((actor, slow_actor), (critic, slow_critic)):
            old = parameters_to_vector(slow.parameters())
            new = parameters_to_vector(fast.parameters())
            vector_to_parameters(old.lerp(new, 0.02), slow.parameters())
