"""Correct: the GRU is replayed from its saved state and cleared at the same episode starts."""
import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

T, GAMMA, LAM = 40, 0.97, 0.9
torch.manual_seed(20)
env = gym.make("CartPole-v1", max_episode_steps=20)
cell, pi, vf = nn.GRUCell(2, 16), nn.Linear(16, 2), nn.Linear(16, 1)
params = [*cell.parameters(), *pi.parameters(), *vf.parameters()]
opt = torch.optim.Adam(params, lr=3e-3)


def positions(obs):
    return torch.tensor(obs[[0, 2]])


x, h = positions(env.reset(seed=20)[0]), torch.zeros(16)
for iteration in range(7):
    h_first, rows = h, []
    with torch.no_grad():
        for _ in range(T):
            h = cell(x, h)
            dist = Categorical(logits=pi(h))
            a = dist.sample()
            obs, reward, terminated, truncated, _ = env.step(a.item())
            x_next, value = positions(obs), vf(h)[0]
            ahead = 0.0 if terminated else vf(cell(x_next, h))[0]
            keep = torch.tensor(float(not (terminated or truncated)))
            rows.append((x, a, dist.log_prob(a), value, reward + GAMMA * ahead - value, keep))
            x, h = x_next, h * keep
            if terminated or truncated:
                x = positions(env.reset()[0])
    xs, actions, old, values, adv, keeps = map(torch.stack, zip(*rows))
    for t in reversed(range(T - 1)):
        adv[t] += GAMMA * LAM * keeps[t] * adv[t + 1]
    returns = adv + values
    adv = (adv - adv.mean()) / (adv.std() + 1e-8)
    for epoch in range(3):
        state, outputs = h_first, []
        for t in range(T):
            outputs.append(cell(xs[t], state))
            state = outputs[-1] * keeps[t]
        outputs = torch.stack(outputs)
        ratio = (Categorical(logits=pi(outputs)).log_prob(actions) - old).exp()
        assert epoch or torch.allclose(ratio, torch.ones(T), atol=1e-5)
        loss = -torch.min(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()
        loss = loss + 0.1 * (vf(outputs)[:, 0] - returns).square().mean()
        opt.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(params, 0.5)
        opt.step()
print("loss", loss.item())
