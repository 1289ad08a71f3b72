import copy
import random

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

random.seed(91)
torch.manual_seed(91)
env = gym.make("CartPole-v1", max_episode_steps=100)
q_network = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
target_network = copy.deepcopy(q_network)
optimizer = torch.optim.Adam(q_network.parameters(), lr=1e-3)
rb = []
obs, _ = env.reset(seed=91)

for global_step in range(600):
    if random.random() < max(0.1, 1 - global_step / 400):
        action = random.randrange(2)
    else:
        action = q_network(torch.Tensor(obs)).argmax().item()
    next_obs, reward, termination, truncation, _ = env.step(action)
    rb.append((obs, action, reward, next_obs, termination))
    obs = next_obs
    if termination or truncation:
        obs, _ = env.reset()
    if global_step > 64 and global_step % 4 == 0:
        s, a, r, s2, d = (torch.Tensor(np.array(c)) for c in zip(*random.sample(rb, 48)))
        with torch.no_grad():
            td_target = r + 0.99 * target_network(s2).max(dim=1)[0] * (1 - d)
        loss = F.mse_loss(q_network(s).gather(1, a.long().view(-1, 1)).squeeze(1), td_target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if global_step % 80 == 0:
        target_network.load_state_dict(q_network.state_dict())

print("td_loss", loss.item())
