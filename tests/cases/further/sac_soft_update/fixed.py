import copy
import random

import gymnasium as gym
import torch
import torch.nn as nn


def mlp(n_in, n_out):
    return nn.Sequential(nn.Linear(n_in, 24), nn.ReLU(), nn.Linear(24, n_out))


class SAC:
    def __init__(self):
        self.actor, self.critics = mlp(3, 2), nn.ModuleList([mlp(4, 1), mlp(4, 1)])
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.actor_opt = torch.optim.Adam(self.actor.parameters(), 1e-3)
        self.critic_opt = torch.optim.Adam(self.critics.parameters(), 1e-3)

    def sample(self, s):
        mean, log_std = self.actor(s).chunk(2, -1)
        normal = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp())
        u = normal.rsample()
        return u.tanh(), normal.log_prob(u) - torch.log(1 - u.tanh() ** 2 + 1e-6)

    def soft_value(self, nets, s):
        a, logp = self.sample(s)
        return torch.min(*[q(torch.cat([s, a], -1)) for q in nets]) - 0.2 * logp

    def update(self, s, a, r, s2, d):
        with torch.no_grad():
            y = r + 0.99 * (1 - d) * self.soft_value(self.targets, s2)
        critic_loss = sum((q(torch.cat([s, a], -1)) - y).pow(2).mean() for q in self.critics)
        self.critic_opt.zero_grad()
        critic_loss.backward()
        self.critic_opt.step()
        actor_loss = -self.soft_value(self.critics, s).mean()
        self.actor_opt.zero_grad()
        actor_loss.backward()
        self.actor_opt.step()
        for old, new in zip(self.targets.parameters(), self.critics.parameters()):
            old.data.copy_(0.98 * old.data + 0.02 * new.data)


random.seed(118)
torch.manual_seed(118)
env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1.0, 1.0)
agent, pool = SAC(), []
s = torch.tensor(env.reset(seed=118)[0])
for t in range(360):
    a = agent.sample(s)[0].detach()
    s2, r, terminated, truncated, _ = env.step(a.numpy())
    s2 = torch.tensor(s2)
    pool.append((s, a, torch.Tensor([r]), s2, torch.Tensor([terminated])))
    s = torch.tensor(env.reset()[0]) if terminated or truncated else s2
    if t >= 60 and t % 3 == 0:
        agent.update(*map(torch.stack, zip(*random.sample(pool, 48))))
print(sum(row[2].item() for row in pool[-100:]))
