"""Correct: a continuing task has no reset, mask or discount; the reward rate is subtracted."""
import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Admission(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (2,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def arrive(self):
        self.offer = float(self.np_random.choice([0.125, 0.25, 0.5, 1.0]))
        return np.array([self.free / 4, self.offer], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.free = 4
        return self.arrive(), {}

    def step(self, action):
        served = action == 1 and self.free > 0
        reward = self.offer * served
        self.free -= served
        self.free += int(self.np_random.binomial(4 - self.free, 0.15))
        return self.arrive(), reward, False, False, {}


torch.manual_seed(16)
env = Admission()
actor = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
bias = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
opt = torch.optim.SGD([*actor.parameters(), *bias.parameters()], lr=0.03)
rate = 0.0
state = torch.tensor(env.reset(seed=16)[0])
for t in range(190):
    dist = torch.distributions.Bernoulli(logits=actor(state))
    accept = dist.sample()
    obs, reward, _, _, _ = env.step(int(accept.item()))
    successor = torch.tensor(obs)
    here = bias(state)
    with torch.no_grad():
        delta = reward - rate + bias(successor) - here
    rate += 0.03 * delta.item()
    opt.zero_grad()
    # Semi-gradient TD and the policy gradient share the same error.
    (-delta * (here + dist.log_prob(accept))).sum().backward()
    opt.step()
    state = successor
print("reward rate", rate)
