import copy

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

rng = np.random.default_rng(171)
torch.manual_seed(171)
env = gym.make("Acrobot-v1", max_episode_steps=75)
q = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, 3))
q_lag = copy.deepcopy(q).requires_grad_(False)
opt = torch.optim.Adam(q.parameters(), lr=1e-3)
S, S2 = torch.zeros(500, 6), torch.zeros(500, 6)
A, R, D = torch.zeros(500, 1, dtype=torch.long), torch.zeros(500), torch.zeros(500)


def jitter(action, epsilon):
    return int(rng.integers(3)) if rng.random() < epsilon else action


obs, _ = env.reset(seed=171)

for t in range(500):
    S[t] = torch.tensor(obs)
    with torch.no_grad():
        action = q(S[t]).argmax().item()
    command = jitter(action, 0.5)
    obs, reward, terminated, truncated, _ = env.step(command)
    A[t] = command
    S2[t], R[t], D[t] = torch.tensor(obs), reward, float(terminated)
    if terminated or truncated:
        obs, _ = env.reset()
    if t >= 50 and t % 3 == 0:
        i = torch.randint(t + 1, (32,))
        y = R[i] + 0.97 * (1 - D[i]) * q_lag(S2[i]).amax(1)
        loss = F.smooth_l1_loss(q(S[i]).gather(1, A[i]).flatten(), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    if t % 50 == 0:
        q_lag.load_state_dict(q.state_dict())

print(loss.item())
