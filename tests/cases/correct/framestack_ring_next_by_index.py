"""Correct: stacked frames are stored once; rows that only hold a final frame are never sampled."""
import copy

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn

torch.manual_seed(9)
rng = np.random.default_rng(9)
env = gym.wrappers.FrameStackObservation(gym.make("CartPole-v1", max_episode_steps=25), 3)
net = nn.Sequential(nn.Flatten(), nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 2))
target = copy.deepcopy(net)
opt = torch.optim.Adam(net.parameters(), lr=1e-3)
N = 200
frames = np.zeros((N, 3, 4), np.float32)
acts = np.zeros(N, np.int64)
rews, discounts = np.zeros(N, np.float32), np.zeros(N, np.float32)
usable = np.zeros(N, bool)
head = 0
frames[head], _ = env.reset(seed=9)
for step in range(320):
    with torch.no_grad():
        greedy = net(torch.tensor(frames[head][None])).argmax().item()
    action = int(rng.integers(2)) if rng.random() < 0.5 else greedy
    obs, reward, terminated, truncated, _ = env.step(action)
    acts[head], rews[head], usable[head] = action, reward, True
    discounts[head] = 0.0 if terminated else 0.98
    head = (head + 1) % N
    frames[head], usable[head] = obs, False
    if terminated or truncated:
        head = (head + 1) % N
        frames[head], usable[head] = env.reset()[0], False
    if step >= 40 and step % 3 == 0:
        i = rng.choice(np.flatnonzero(usable), 32)
        with torch.no_grad():
            best = target(torch.tensor(frames[(i + 1) % N])).amax(1)
            y = torch.tensor(rews[i]) + torch.tensor(discounts[i]) * best
        q = net(torch.tensor(frames[i]))[torch.arange(32), torch.tensor(acts[i])]
        opt.zero_grad()
        nn.functional.huber_loss(q, y).backward()
        opt.step()
    if step % 50 == 0:
        target.load_state_dict(net.state_dict())
