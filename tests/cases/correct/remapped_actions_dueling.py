"""Correct: heads index a table of env actions, and replay keeps the head that was chosen."""
import copy

import gymnasium as gym
import numpy as np
import torch
from torch import nn

ENV_ACTION = [1, 2, 0]  # coast, push right, push left
torch.manual_seed(2)
rng = np.random.default_rng(2)


class Dueling(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 32), nn.Tanh())
        self.value, self.advantage = nn.Linear(32, 1), nn.Linear(32, 3)
        self.register_buffer("scale", torch.tensor([1.0, 14.0]))

    def forward(self, x):
        h = self.body(x * self.scale)
        advantage = self.advantage(h)
        return self.value(h) + advantage - advantage.mean(-1, keepdim=True)


env = gym.make("MountainCar-v0", max_episode_steps=50)
online = Dueling()
target = copy.deepcopy(online).requires_grad_(False)
opt = torch.optim.RMSprop(online.parameters(), lr=1e-3)
table = torch.zeros(400, 7)
obs, _ = env.reset(seed=2)
for t in range(400):
    with torch.no_grad():
        head = online(torch.tensor(obs)).argmax().item()
    if rng.random() < 0.3:
        head = int(rng.integers(3))
    nxt, reward, terminated, truncated, _ = env.step(ENV_ACTION[head])
    table[t] = torch.tensor([*obs, head, reward, *nxt, not terminated], dtype=torch.float32)
    obs = env.reset()[0] if terminated or truncated else nxt
    if t >= 64 and t % 3 == 0:
        s, a, r, s2, alive = table[torch.randint(t + 1, (32,))].split([2, 1, 1, 2, 1], 1)
        y = r + 0.97 * alive * target(s2).amax(1, keepdim=True)
        loss = nn.functional.mse_loss(online(s).gather(1, a.long()), y)
        opt.zero_grad()
        loss.backward()
        opt.step()
        with torch.no_grad():
            for slow, fast in zip(target.parameters(), online.parameters()):
                slow.lerp_(fast, 0.02)
print("loss", loss.item())
