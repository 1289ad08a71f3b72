import gymnasium as gym
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical

torch.manual_seed(71)
env = gym.make("CartPole-v1")
actor = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
critic = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1), nn.Flatten(0))
opt = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3)


@torch.no_grad()
def play(seed):
    obs, _ = env.reset(seed=seed)
    rows, over = [], False
    while not over:
        x = torch.tensor(obs)
        dist = Categorical(logits=actor(x))
        a = dist.sample()
        obs, r, terminated, truncated, _ = env.step(a.item())
        rows.append([x, a, dist.log_prob(a), r])
        over = terminated or truncated
    g = torch.tensor(0.0) if terminated else critic(torch.tensor(obs))[0]
    for row in reversed(rows):
        row[3] = g = row[3] + 0.98 * g
    return rows


for it in range(15):
    rows = [row for k in range(4) for row in play(4 * it + k)]
    s, a, old, ret = map(torch.stack, zip(*rows))
    adv = ret - critic(s).detach()
    adv = (adv - adv.mean()) / (adv.std() + 1e-8)
    for epoch in range(4):
        ratio = torch.exp(Categorical(logits=actor(s)).log_prob(a) - old)
        surrogate = torch.min(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()
        loss = 0.5 * F.mse_loss(critic(s), ret) - surrogate
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(it, len(rows) / 4)
