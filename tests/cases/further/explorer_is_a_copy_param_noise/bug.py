import copy
import random

import gymnasium as gym
import torch
import torch.nn as nn
import torch.nn.functional as F


def make_actor():
    return nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1), nn.Tanh())


random.seed(19)
torch.manual_seed(19)
env = gym.make("MountainCarContinuous-v0", max_episode_steps=30)
actor, explorer = make_actor(), make_actor()
critic = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 1))
critic_target = copy.deepcopy(critic)
actor_opt = torch.optim.Adam(actor.parameters(), lr=3e-3)
critic_opt = torch.optim.Adam(critic.parameters(), lr=3e-3)
weights = {name: p.detach().clone() for name, p in actor.named_parameters()}
scale, memory = torch.tensor([1.0, 14.0]), []

for episode in range(16):
    explorer.load_state_dict({k: w + 0.05 * torch.randn_like(w) for k, w in weights.items()})
    x, over = torch.tensor(env.reset(seed=episode)[0]) * scale, False
    while not over:
        force = explorer(x).detach()
        obs, reward, terminated, truncated, _ = env.step(force.numpy())
        x2 = torch.tensor(obs) * scale
        shaped = float(reward + 10 * abs(obs[1]))
        memory.append(torch.cat([x, force, x2, torch.tensor([shaped, float(terminated)])]))
        x, over = x2, terminated or truncated
    for _ in range(6):
        s, a, s2, r, d = torch.stack(random.sample(memory, 24)).split([2, 1, 2, 1, 1], 1)
        with torch.no_grad():
            y = r + 0.97 * (1 - d) * critic_target(torch.cat([s2, actor(s2)], 1))
        critic_opt.zero_grad()
        F.mse_loss(critic(torch.cat([s, a], 1)), y).backward()
        critic_opt.step()
        actor_opt.zero_grad()
        critic(torch.cat([s, actor(s)], 1)).mean().neg().backward()
        actor_opt.step()
    critic_target.load_state_dict(critic.state_dict())

print("final position", obs[0])
