"""Correct: the actor lags the learner on purpose, and V-trace weights correct for the gap."""
import copy

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

T, GAMMA = 24, 0.97
torch.manual_seed(9)
env = gym.make("CartPole-v1", max_episode_steps=30)
learner = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 2))
value = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 1), nn.Flatten(0))
actor = copy.deepcopy(learner)
opt = torch.optim.Adam([*learner.parameters(), *value.parameters()], lr=5e-3)


def unrolls():
    obs, _ = env.reset(seed=9)
    while True:
        rows = []
        for _ in range(T):
            with torch.no_grad():
                dist = Categorical(logits=actor(torch.tensor(obs)))
                a = dist.sample()
            nxt, reward, terminated, truncated, _ = env.step(a.item())
            rest = map(torch.tensor, (obs, reward, nxt, terminated, terminated or truncated))
            rows.append((a, dist.log_prob(a), *rest))
            obs = env.reset()[0] if terminated or truncated else nxt
        yield [torch.stack(column) for column in zip(*rows)]


stream = unrolls()
queue = [next(stream)]
for update in range(24):
    queue.append(next(stream))
    a, log_mu, s, r, s2, terminal, ended = queue.pop(0)
    dist, v = Categorical(logits=learner(s)), value(s)
    log_pi = dist.log_prob(a)
    with torch.no_grad():
        rho = (log_pi - log_mu).exp().clamp(max=1)
        td = r + GAMMA * ~terminal * value(s2) - v
        correction = torch.zeros(T + 1)
        for t in reversed(range(T)):
            correction[t] = rho[t] * (td[t] + GAMMA * ~ended[t] * correction[t + 1])
        vs = v + correction[:-1]
        advantage = rho * (td + GAMMA * ~ended * correction[1:])
    loss = (-advantage * log_pi + 0.25 * (vs - v).square() - 0.01 * dist.entropy()).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    if update % 5 == 4:
        actor.load_state_dict(learner.state_dict())
print("mean weight", rho.mean().item())
