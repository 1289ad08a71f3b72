import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Normal


class Rollout:
    def __init__(self, n):
        self.rows = np.zeros((n, 9), dtype=np.float32)

    def finish(self, rng):
        rows = self.rows.copy()
        carry = 0.0
        for row in rows[::-1]:
            row[8] = carry = row[6] + 0.95 * 0.9 * row[7] * carry
        return torch.from_numpy(rng.permutation(rows))


rng = np.random.default_rng(18)
torch.manual_seed(18)
env = gym.wrappers.ClipAction(gym.make("Pendulum-v1", max_episode_steps=45))
mu = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 1))
vf = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 1))
opt = torch.optim.Adam([*mu.parameters(), *vf.parameters()], lr=1e-3)
rollout = Rollout(96)
obs, _ = env.reset(seed=18)

for phase in range(12):
    with torch.no_grad():
        for t in range(96):
            dist, v = Normal(mu(torch.tensor(obs)), 0.7), vf(torch.tensor(obs)).item()
            a = dist.sample()
            nxt, r, terminated, truncated, _ = env.step(a.numpy())
            over = terminated or truncated
            delta = r / 10 + 0.95 * (not terminated) * vf(torch.tensor(nxt)).item() - v
            rollout.rows[t, :8] = [*obs, a.item(), dist.log_prob(a).item(), v, delta, not over]
            obs = env.reset()[0] if over else nxt
    data = rollout.finish(rng)
    for chunk in data.split(32) * 3:
        s, a, old, v, _, _, adv = chunk.split([3, 1, 1, 1, 1, 1, 1], dim=1)
        ratio = (Normal(mu(s), 0.7).log_prob(a) - old).exp()
        gain = torch.min(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()
        opt.zero_grad()
        (F.mse_loss(vf(s), v + adv) - gain).backward()
        opt.step()

print(gain.item())
