import copy

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

CAPACITY, TORQUES = 600, np.linspace(-2, 2, 5, dtype=np.float32)
rng = np.random.default_rng(61)
torch.manual_seed(61)
env = gym.make("Pendulum-v1", max_episode_steps=60)
net = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 5))
slow = copy.deepcopy(net)
opt = torch.optim.Adam(net.parameters(), lr=1e-3)
states = np.zeros((CAPACITY, 3), dtype=np.uint8)
next_states = np.zeros_like(states)
choices = np.zeros(CAPACITY, dtype=np.int64)
rewards, alive = np.zeros((2, CAPACITY), dtype=np.float32)
obs, _ = env.reset(seed=61)

for t in range(CAPACITY):
    with torch.no_grad():
        k = rng.integers(5) if rng.random() < 0.3 else int(net(torch.tensor(obs)).argmax())
    nxt, reward, terminated, truncated, _ = env.step(TORQUES[[k]])
    states[t], next_states[t] = obs, nxt
    choices[t], rewards[t], alive[t] = k, reward / 10, not terminated
    obs = env.reset()[0] if terminated or truncated else nxt
    if t >= 64 and t % 3 == 0:
        idx = rng.integers(t + 1, size=32)
        s, s2 = torch.tensor(states[idx]).float(), torch.tensor(next_states[idx]).float()
        y = rewards[idx] + 0.95 * alive[idx] * slow(s2).detach().numpy().max(1)
        loss = F.smooth_l1_loss(net(s)[np.arange(32), choices[idx]], torch.tensor(y))
        opt.zero_grad()
        loss.backward()
        opt.step()
    if t % 60 == 0:
        slow.load_state_dict(net.state_dict())

print(loss.item())
