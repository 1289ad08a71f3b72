"""Correct: priorities are importance-weighted, and the target is synced every 120 updates."""
import copy

import gymnasium as gym
import numpy as np
import torch
from torch import nn

CAPACITY, SYNC = 128, 120
torch.manual_seed(21)
rng = np.random.default_rng(21)
env = gym.make("CartPole-v1", max_episode_steps=24)
q = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
target = copy.deepcopy(q).eval()
opt = torch.optim.Adam(q.parameters(), lr=2e-3)
ring = np.zeros(
    CAPACITY, dtype=[("s", "f4", 4), ("a", "i8"), ("r", "f4"), ("s2", "f4", 4), ("d", "?")]
)
priority, highest, updates = np.zeros(CAPACITY), 1.0, 0

obs, _ = env.reset(seed=21)
for t in range(380):
    with torch.inference_mode():
        action = q(torch.tensor(obs)).argmax().item()
    if rng.random() < 0.5:
        action = int(rng.integers(2))
    nxt, reward, terminated, truncated, _ = env.step(action)
    ring[t % CAPACITY] = (obs, action, reward, nxt, terminated)
    priority[t % CAPACITY] = highest
    obs = env.reset()[0] if terminated or truncated else nxt
    if t < 50 or t % 2:
        continue
    size = min(t + 1, CAPACITY)
    p = priority[:size] ** 0.6
    p /= p.sum()
    i = rng.choice(size, 32, p=p)
    weight = torch.tensor((p[i] / p.min()) ** -(0.4 + 0.6 * t / 380), dtype=torch.float32)
    s, a, r, s2, d = (torch.tensor(ring[name][i]) for name in ring.dtype.names)
    with torch.no_grad():
        ahead = torch.zeros(32)
        ahead[~d] = target(s2[~d]).amax(1)
    error = r + 0.98 * ahead - q(s).gather(1, a[:, None])[:, 0]
    opt.zero_grad()
    (weight * error.square()).mean().backward()
    opt.step()
    priority[i] = error.detach().abs().numpy() + 1e-3
    highest = max(highest, priority.max())
    updates += 1
    if updates % SYNC == 0:
        target.load_state_dict(q.state_dict())
print("updates", updates)
