import copy

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


class Buffer:
    def __init__(self, size):
        self.obs = np.zeros((size, 2), np.float32)
        self.obs2 = np.zeros((size, 2), np.float32)
        self.act = np.zeros(size, np.int64)
        self.rew = np.zeros(size, np.float32)
        self.term = np.zeros(size, np.float32)
        self.size, self.total = size, 0

    def store(self, obs, act, rew, obs2, term):
        i = self.total % self.size
        self.obs[i] = obs
        self.obs2[i] = obs
        self.act[i], self.rew[i], self.term[i] = act, rew, term
        self.total += 1

    def batch(self, k):
        idx = np.random.randint(min(self.total, self.size), size=k)
        fields = self.obs, self.act, self.rew, self.obs2, self.term
        return (torch.as_tensor(f[idx]) for f in fields)


def normalise(obs):
    return ((obs - [-0.3, 0.0]) / [0.9, 0.07]).astype(np.float32)


np.random.seed(44)
torch.manual_seed(44)
env, buffer = gym.make("MountainCar-v0"), Buffer(400)
q = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 3))
q_targ = copy.deepcopy(q).requires_grad_(False)
opt = torch.optim.Adam(q.parameters(), lr=1e-3)
o = normalise(env.reset(seed=44)[0])

for t in range(600):
    a = np.random.randint(3) if np.random.rand() < 0.3 else int(q(torch.tensor(o)).argmax())
    raw, r, terminated, truncated, _ = env.step(a)
    o2 = normalise(raw)
    buffer.store(o, a, r + abs(o2[1]), o2, terminated)
    o = normalise(env.reset()[0]) if terminated or truncated else o2
    if t > 60 and t % 3 == 0:
        bo, ba, br, bo2, bd = buffer.batch(32)
        backup = br + 0.98 * (1 - bd) * q_targ(bo2).max(1)[0]
        loss = ((q(bo).gather(1, ba[:, None])[:, 0] - backup) ** 2).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
    if t % 75 == 0:
        q_targ.load_state_dict(q.state_dict())

print(loss.item())
