"""Correct: the stored action mask is applied both when drawing and when scoring each action."""
import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

torch.manual_seed(3)
env = gym.make(next(name for name in gym.registry if name.startswith("Taxi-")), max_episode_steps=30)
actor = nn.Sequential(nn.Embedding(500, 16), nn.Tanh(), nn.Linear(16, 6))
critic = nn.Sequential(nn.Embedding(500, 16), nn.Tanh(), nn.Linear(16, 1), nn.Flatten(0))
opt = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=3e-3)


def policy(states, legal):
    return Categorical(logits=actor(states).masked_fill(~legal, -1e9))


state, info = env.reset(seed=3)
for iteration in range(5):
    rows = []
    for _ in range(96):
        s, legal = torch.tensor(state), torch.tensor(info["action_mask"]).bool()
        with torch.no_grad():
            dist = policy(s, legal)
            a = dist.sample()
        state, reward, terminated, truncated, info = env.step(a.item())
        outcome = map(torch.tensor, (reward / 10, state, terminated, terminated or truncated))
        rows.append((s, legal, a, dist.log_prob(a), *outcome))
        if terminated or truncated:
            state, info = env.reset()
    s, legal, a, old, r, s2, terminal, ended = map(torch.stack, zip(*rows))
    with torch.no_grad():
        value = critic(s)
        adv = r + 0.95 * critic(s2) * ~terminal - value
        for t in reversed(range(95)):
            adv[t] += 0.95 * 0.9 * adv[t + 1] * ~ended[t]
        returns = adv + value
        adv = (adv - adv.mean()) / (adv.std() + 1e-8)
    for epoch in range(3):
        for i in torch.randperm(96).split(32):
            dist = policy(s[i], legal[i])
            ratio = (dist.log_prob(a[i]) - old[i]).exp()
            surrogate = torch.max(-adv[i] * ratio, -adv[i] * ratio.clamp(0.8, 1.2))
            loss = surrogate.mean() - 0.01 * dist.entropy().mean()
            loss = loss + 0.5 * (critic(s[i]) - returns[i]).square().mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
print("loss", loss.item())
