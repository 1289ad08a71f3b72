"""Correct: two agents share one env and one reward; their values add up to the team's value."""
import copy

import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Meet(gym.Env):
    """Row i of the observation is agent i's own position, then its partner's."""

    observation_space = gym.spaces.Box(-1, 1, (2, 2), np.float32)
    action_space = gym.spaces.MultiDiscrete([3, 3])

    def look(self):
        return np.array([self.x, self.x[::-1]], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform([-0.7, 0.2], [-0.2, 0.7])
        return self.look(), {}

    def step(self, action):
        self.x = np.clip(self.x + 0.15 * (action - 1), -1, 1)
        gap = float(abs(self.x[0] - self.x[1]))
        return self.look(), 1.0 if gap < 0.2 else -0.1 * gap, gap < 0.2, False, {}


torch.manual_seed(22)
rng = np.random.default_rng(22)
env = gym.wrappers.TimeLimit(Meet(), 12)
agents = nn.ModuleList(
    nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 3)) for _ in range(2))
targets = copy.deepcopy(agents)
opt = torch.optim.Adam(agents.parameters(), lr=5e-3)
replay = []
obs, _ = env.reset(seed=22)
for step in range(1, 301):
    greedy = [int(net(torch.tensor(view)).argmax()) for net, view in zip(agents, obs)]
    joint = np.where(rng.random(2) < 0.4, rng.integers(3, size=2), greedy)
    after, reward, terminated, truncated, _ = env.step(joint)
    replay.append((obs, joint, np.float32(reward), after, terminated))
    obs = env.reset()[0] if terminated or truncated else after
    if step > 40 and step % 4 == 0:
        rows = [replay[i] for i in rng.integers(len(replay), size=32)]
        s, a, r, s2, end = (torch.tensor(np.array(c)) for c in zip(*rows))
        q = sum(net(s[:, i]).gather(1, a[:, i:i + 1])[:, 0] for i, net in enumerate(agents))
        with torch.no_grad():
            ahead = sum(net(s2[:, i]).amax(1) for i, net in enumerate(targets))
        opt.zero_grad()
        nn.functional.mse_loss(q, r + 0.9 * ~end * ahead).backward()
        opt.step()
    if step % 40 == 0:
        targets.load_state_dict(agents.state_dict())
