import copy

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(31)
rng = np.random.default_rng(31)
env = gym.make("Acrobot-v1", max_episode_steps=80)
SPAN = env.observation_space.high
online = nn.Sequential(nn.Linear(6, 32), nn.Tanh(), nn.Linear(32, 3))
lagged = copy.deepcopy(online)
opt = torch.optim.RMSprop(online.parameters(), lr=1e-3)
table = np.zeros((600, 15), dtype=np.float32)


def boltzmann(x, temperature):
    values = online(torch.from_numpy(x)).detach().numpy().astype(np.float64)
    scores = -values / temperature
    weights = np.exp(scores - scores.max())
    return rng.choice(3, p=weights / weights.sum())


x = env.reset(seed=31)[0] / SPAN

for t in range(600):
    a = boltzmann(x, 0.05)
    raw, r, terminated, truncated, _ = env.step(a)
    table[t] = [*x, a, r / 10, terminated, *(raw / SPAN)]
    x = (env.reset()[0] if terminated or truncated else raw) / SPAN
    if t >= 60 and t % 3 == 0:
        rows = torch.from_numpy(table[rng.integers(t + 1, size=32)])
        s, act, rew, end, s2 = rows.split([6, 1, 1, 1, 6], dim=1)
        with torch.no_grad():
            y = rew + 0.95 * (1 - end) * lagged(s2).amax(1, keepdim=True)
        loss = F.mse_loss(online(s).gather(1, act.long()), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    if t % 60 == 0:
        lagged.load_state_dict(online.state_dict())

print("loss", loss.item())
