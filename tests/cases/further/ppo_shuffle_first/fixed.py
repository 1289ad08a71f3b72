import random

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical


class PPO:
    def __init__(self):
        self.pi = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 2))
        self.v = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 1))
        self.opt = torch.optim.Adam([*self.pi.parameters(), *self.v.parameters()], lr=2e-3)

    @torch.no_grad()
    def collect(self, env, n):
        data, s = [], torch.tensor(env.reset(seed=random.randrange(9999))[0])
        for t in range(n):
            dist = Categorical(logits=self.pi(s))
            a = dist.sample()
            s2, r, term, trunc, _ = env.step(a.item())
            s2, v = torch.tensor(s2), self.v(s)[0]
            delta = r + 0.98 * self.v(s2)[0] * (1 - term) - v
            data.append(dict(s=s, a=a, lp=dist.log_prob(a), v=v, delta=delta, cut=term or trunc))
            s = torch.tensor(env.reset()[0]) if term or trunc else s2
        return data

    def train(self, data):
        gae = 0.0
        for row in data[::-1]:
            gae = row["delta"] + 0.98 * 0.95 * gae * (not row["cut"])
            row["adv"] = gae
        random.shuffle(data)
        for start in 2 * list(range(0, len(data), 32)):
            s, a, lp, v, adv = (
                torch.stack([row[key] for row in data[start:start + 32]])
                for key in ("s", "a", "lp", "v", "adv")
            )
            ratio = (Categorical(logits=self.pi(s)).log_prob(a) - lp).exp()
            loss = -torch.min(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()
            loss = loss + nn.functional.smooth_l1_loss(self.v(s).view(-1), v + adv)
            self.opt.zero_grad()
            loss.backward()
            self.opt.step()


random.seed(213)
torch.manual_seed(213)
ppo, cartpole = PPO(), gym.make("CartPole-v1")
for _ in range(7):
    rollout = ppo.collect(cartpole, 128)
    ppo.train(rollout)
    print("episodes", sum(row["cut"] for row in rollout))
