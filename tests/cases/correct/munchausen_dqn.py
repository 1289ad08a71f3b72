"""Correct: Munchausen adds a log-policy bonus to every target, and masks only the soft value."""
import copy
import random
from collections import deque

import gymnasium as gym
import numpy as np
import torch
from torch import nn

TAU, ALPHA, GAMMA = 0.3, 0.9, 0.97
random.seed(8)
torch.manual_seed(8)
env = gym.make("CartPole-v1", max_episode_steps=22)
q = nn.Sequential(nn.Linear(4, 32), nn.SiLU(), nn.Linear(32, 2))
previous = copy.deepcopy(q)
opt = torch.optim.AdamW(q.parameters(), lr=3e-3)
replay = deque(maxlen=200)


def learn():
    s, a, r, s2, d = (torch.tensor(np.array(c)) for c in zip(*random.sample(replay, 32)))
    with torch.no_grad():
        both = previous(torch.cat([s, s2])) / TAU
        here, there = both.chunk(2)
        bonus = (TAU * here.log_softmax(1).gather(1, a[:, None])[:, 0]).clamp(-1, 0)
        soft_value = (TAU * there.logsumexp(1)).masked_fill(d, 0.0)
        y = r.float() + ALPHA * bonus + GAMMA * soft_value
    taken = (q(s) * nn.functional.one_hot(a, 2)).sum(1)
    loss = nn.functional.huber_loss(taken, y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    return loss.item()


for episode in range(18):
    obs, _ = env.reset(seed=episode)
    terminated = truncated = False
    while not (terminated or truncated):
        with torch.no_grad():
            action = torch.distributions.Categorical(logits=q(torch.tensor(obs)) / TAU).sample()
        nxt, reward, terminated, truncated, _ = env.step(action.item())
        replay.append((obs, action.item(), reward, nxt, terminated))
        obs = nxt
    if len(replay) >= 48:
        losses = [learn() for _ in range(8)]
    if episode % 3 == 2:
        previous.load_state_dict(q.state_dict())
print("loss", losses[-1])
