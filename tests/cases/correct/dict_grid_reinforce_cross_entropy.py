"""Correct: cross-entropy weighted by Monte Carlo returns is REINFORCE; observations are dicts."""
import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from gymnasium import spaces

MOVES = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])


class Grid(gym.Env):
    observation_space = spaces.Dict({k: spaces.Box(0, 3, (2,), int) for k in ("agent", "goal")})
    action_space = spaces.Discrete(4)

    def look(self):
        return {"agent": self.agent.copy(), "goal": self.goal.copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice(16, 2, replace=False)
        self.agent, self.goal = (np.array(divmod(c, 4)) for c in cells)
        return self.look(), {}

    def step(self, action):
        self.agent = np.clip(self.agent + MOVES[action], 0, 3)
        found = bool((self.agent == self.goal).all())
        return self.look(), 1.0 if found else -0.05, found, False, {}


def encode(obs):
    return torch.tensor((obs["goal"] - obs["agent"]) / 3, dtype=torch.float32)


torch.manual_seed(10)
env = gym.wrappers.TimeLimit(Grid(), 12)
env.reset(seed=10)
policy = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 4))
opt = torch.optim.Adam(policy.parameters(), lr=0.02)
for epoch in range(12):
    seen, taken, weights = [], [], []
    for episode in range(6):
        obs, _ = env.reset()
        rewards, done = [], False
        while not done:
            seen.append(obs)
            with torch.no_grad():
                taken.append(policy(encode(obs)).softmax(0).multinomial(1).item())
            obs, reward, terminated, truncated, _ = env.step(taken[-1])
            rewards.append(reward)
            done = terminated or truncated
        weights += np.cumsum(rewards[::-1])[::-1].tolist()
    w = torch.tensor(weights)
    logits = policy(torch.stack([encode(o) for o in seen]))
    loss = (F.cross_entropy(logits, torch.tensor(taken), reduction="none") * (w - w.mean())).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
