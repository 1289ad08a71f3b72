import copy

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

N = 4
rng = np.random.default_rng(141)
torch.manual_seed(141)
envs = gym.make_vec("CartPole-v1", N, vectorization_mode="sync")
net = nn.Sequential(nn.Linear(4, 48), nn.ReLU(), nn.Linear(48, 2))
anchor = copy.deepcopy(net).requires_grad_(False)
opt = torch.optim.Adam(net.parameters(), lr=1e-3)
memory = np.empty((0, 11), dtype=np.float32)
obs, _ = envs.reset(seed=141)
restarting = np.zeros(N, dtype=bool)

for tick in range(200):
    greedy = net(torch.tensor(obs)).argmax(1).numpy()
    actions = np.where(rng.random(N) < 0.4, rng.integers(2, size=N), greedy)
    nxt, rewards, terminated, truncated, _ = envs.step(actions)
    rows = np.column_stack([obs, actions, rewards, nxt, terminated]).astype(np.float32)
    keep = ~restarting & ~terminated
    memory = np.concatenate([memory, rows[keep]])
    obs, restarting = nxt, terminated | truncated
    if len(memory) >= 64:
        s, a, r, s2, d = torch.tensor(rng.choice(memory, 64)).split([4, 1, 1, 4, 1], 1)
        y = r + 0.98 * (1 - d) * anchor(s2).amax(1, keepdim=True)
        loss = F.mse_loss(net(s).gather(1, a.long()), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
    if tick % 20 == 0:
        anchor.load_state_dict(net.state_dict())

print(len(memory), loss.item())
