"""Correct: fitted Q iteration on random play; targets are fixed per round and recomputed after."""
import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F

torch.manual_seed(12)
env = gym.make("FrozenLake-v1", desc=["SFF", "FHF", "FFG"], max_episode_steps=10)
env.action_space.seed(12)
log = []
cell, _ = env.reset(seed=12)
for _ in range(600):
    move = env.action_space.sample()
    landed, reward, terminated, truncated, _ = env.step(move)
    log.append([cell, move, reward, landed, terminated])
    cell = env.reset()[0] if terminated or truncated else landed

s, a, r, s2, terminal = torch.tensor(np.array(log, dtype=np.float32)).T
net = torch.nn.Sequential(torch.nn.Linear(13, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
opt = torch.optim.Rprop(net.parameters())


def q_value(cells, moves):
    x = torch.cat([F.one_hot(cells.long(), 9), F.one_hot(moves.long(), 4)], 1)
    return net(x.float()).squeeze(1)


def all_moves(cells):
    return torch.stack([q_value(cells, torch.full_like(cells, m)) for m in range(4)], 1)


for sweep in range(8):
    with torch.no_grad():
        y = torch.where(terminal.bool(), r, r + 0.95 * all_moves(s2).max(1)[0])
    for _ in range(15):
        opt.zero_grad()
        F.mse_loss(q_value(s, a), y).backward()
        opt.step()

plan = all_moves(torch.arange(9)).argmax(1).tolist()
wins = 0
for _ in range(20):
    cell, done = env.reset()[0], False
    while not done:
        cell, reward, terminated, truncated, _ = env.step(plan[cell])
        done = terminated or truncated
    wins += reward
print("wins", wins)
