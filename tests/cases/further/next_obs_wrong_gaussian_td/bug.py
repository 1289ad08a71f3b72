import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
from torch.distributions import Normal


class Controller:
    def __init__(self):
        self.mean = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 1))
        self.value = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 1))
        self.opt = torch.optim.Adam([*self.mean.parameters(), *self.value.parameters()], 2e-3)
        self.rows = []

    def dist(self, x):
        return Normal(self.mean(x), 0.6)

    def remember(self, *row):
        self.rows.append([np.atleast_1d(item) for item in row])

    def improve(self):
        s, a, r, s2, end = (torch.FloatTensor(np.stack(c)) for c in zip(*self.rows))
        target = r + 0.9 * (1 - end) * self.value(s2).detach()
        td = target - self.value(s)
        loss = td.pow(2).mean() - (self.dist(s).log_prob(a) * td.detach()).mean()
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()
        self.rows.clear()


torch.manual_seed(15)
env = gym.wrappers.ClipAction(gym.make("Pendulum-v1", max_episode_steps=50))
agent = Controller()

for episode in range(16):
    state, _ = env.reset(seed=episode)
    over = False
    while not over:
        torque = agent.dist(torch.tensor(state)).sample().numpy()
        state_, reward, terminated, truncated, _ = env.step(torque)
        agent.remember(state, torque, (reward + 8) / 8, state, terminated)
        state, over = state_, terminated or truncated
        if len(agent.rows) == 10:
            agent.improve()

print("last reward", reward)
