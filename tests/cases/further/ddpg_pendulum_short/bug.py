from copy import deepcopy

import gymnasium as gym
import torch
from torch import nn

torch.manual_seed(107)
env = gym.make("Pendulum-v1", max_episode_steps=30)
mu = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 1), nn.Tanh())
qf = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 1))
mu_targ, qf_targ = deepcopy(mu), deepcopy(qf)
mu_opt = torch.optim.Adam(mu.parameters(), lr=5e-4)
qf_opt = torch.optim.Adam(qf.parameters(), lr=2e-3)
table = torch.zeros(480, 9)


def learn(rows):
    o, a, r, o2, d = rows.split([3, 1, 1, 3, 1], dim=1)
    with torch.no_grad():
        backup = r + 0.98 * (1 - d) * qf_targ(torch.cat([o2, 2 * mu_targ(o2)], 1))
    loss_q = ((qf(torch.cat([o, a], 1)) - backup) ** 2).mean()
    qf_opt.zero_grad()
    loss_q.backward()
    qf_opt.step()
    loss_mu = -qf(torch.cat([o, 2 * mu(o)], 1)).mean()
    mu_opt.zero_grad()
    loss_mu.backward()
    mu_opt.step()
    with torch.no_grad():
        for net, targ in ((mu, mu_targ), (qf, qf_targ)):
            for p, p_targ in zip(net.parameters(), targ.parameters()):
                p_targ.lerp_(p, 0.02)


o, _ = env.reset(seed=107)
for t in range(len(table)):
    with torch.no_grad():
        a = (2 * mu(torch.tensor(o)) + 0.3 * torch.randn(1)).clamp(-2, 2).numpy()
    o2, r, terminated, truncated, _ = env.step(a)
    done = terminated or truncated
    table[t] = torch.tensor([*o, *a, r, *o2, float(done)])
    o = env.reset()[0] if done else o2
    if t >= 100 and t % 5 == 0:
        learn(table[torch.randint(t + 1, (64,))])
print("mean reward", table[:, 4].mean().item())
