import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
from torch.distributions import Categorical

BURN_IN, HORIZON = 3, 16
torch.manual_seed(45)
env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
body = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 3))
opt = torch.optim.Adam(body.parameters(), lr=2e-3)
stats = {"batches": 0, "episodes": 0}
obs, _ = env.reset(seed=45)

for _ in range(50):
    rows = []
    for _ in range(HORIZON):
        with torch.no_grad():
            action = Categorical(logits=body(torch.tensor(obs))[:2]).sample().item()
        nxt, reward, terminated, truncated, _ = env.step(action)
        rows.append((obs, action, reward, nxt, terminated))
        obs = nxt
        if terminated or truncated:
            stats["episodes"] += 1
            obs, _ = env.reset()
    if stats["batches"] >= BURN_IN:
        s, a, r, s2, end = (torch.tensor(np.array(c)) for c in zip(*rows))
        out = body(s)
        td = r.float() + 0.97 * ~end * body(s2)[:, 2].detach() - out[:, 2]
        logp = Categorical(logits=out[:, :2]).log_prob(a)
        opt.zero_grad()
        (0.5 * td**2 - logp * td.detach()).mean().backward()
        opt.step()
    stats["batches"] += 1

print(stats)
