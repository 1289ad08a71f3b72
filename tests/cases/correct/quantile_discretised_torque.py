"""Correct: the pairwise table is the quantile loss, and Pendulum has no terminal state to mask."""
import copy

import gymnasium as gym
import torch
from torch import nn

N, BATCH, STEPS = 16, 16, 300
torch.manual_seed(5)
torques = torch.linspace(-2, 2, 5)[:, None]
taus = (torch.arange(N) + 0.5) / N
env = gym.make("Pendulum-v1", max_episode_steps=40)
net = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 5 * N), nn.Unflatten(-1, (5, N)))
target = copy.deepcopy(net)
opt = torch.optim.Adam(net.parameters(), lr=2e-3)
states, successors = torch.zeros(STEPS, 3), torch.zeros(STEPS, 3)
bins, rewards = torch.zeros(STEPS, dtype=torch.long), torch.zeros(STEPS)
rows = torch.arange(BATCH)

obs, _ = env.reset(seed=5)
for t in range(STEPS):
    states[t] = torch.from_numpy(obs)
    with torch.no_grad():
        greedy = net(states[t]).mean(-1).argmax()
    bins[t] = torch.randint(5, ()) if torch.rand(()) < 0.25 else greedy
    obs, reward, _, truncated, _ = env.step(torques[bins[t]].numpy().copy())
    successors[t], rewards[t] = torch.from_numpy(obs), float(reward) / 8
    if truncated:
        obs, _ = env.reset()
    if t < 50 or t % 2:
        continue
    i = torch.randint(t + 1, (BATCH,))
    with torch.no_grad():
        ahead = target(successors[i])
        y = rewards[i, None] + 0.95 * ahead[rows, ahead.mean(-1).argmax(1)]
    error = y[:, None, :] - net(states[i])[rows, bins[i]][:, :, None]
    huber = torch.where(error.abs() < 1, 0.5 * error.square(), error.abs() - 0.5)
    loss = ((taus[:, None] - (error < 0).float()).abs() * huber).mean(2).sum(1).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    if t % 40 == 0:
        target.load_state_dict(net.state_dict())
print("quantile loss", loss.item())
