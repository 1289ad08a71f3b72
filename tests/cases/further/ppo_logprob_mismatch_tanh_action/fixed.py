import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
from torch.distributions import Normal


class Drift(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.pos, self.t = self.np_random.uniform(-1, 1, 2), 0
        return np.float32([*self.pos, 0]), {}

    def step(self, action):
        self.pos, self.t = self.pos + 0.2 * action, self.t + 1
        reward = -float(np.linalg.norm(self.pos))
        return np.float32([*self.pos, self.t / 10]), reward, self.t == 10, False, {}


torch.manual_seed(81)
env = Drift()
net = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 2))
log_std = nn.Parameter(torch.zeros(2))
opt = torch.optim.Adam([log_std, *net.parameters()], lr=2e-3)

for it in range(14):
    states, actions = torch.zeros(8, 10, 3), torch.zeros(8, 10, 2)
    old, rewards = torch.zeros(8, 10), torch.zeros(8, 10)
    with torch.no_grad():
        for e in range(8):
            obs, _ = env.reset(seed=8 * it + e)
            for t in range(10):
                states[e, t] = torch.tensor(obs)
                dist = Normal(net(states[e, t]), log_std.exp())
                u = dist.sample()
                old[e, t] = dist.log_prob(u).sum()
                actions[e, t] = u
                obs, rewards[e, t], _, _, _ = env.step(u.tanh().numpy())
    togo = rewards.flip(1).cumsum(1).flip(1)
    adv = (togo - togo.mean(0)) / togo.std()
    for epoch in range(5):
        new = Normal(net(states), log_std.exp()).log_prob(actions).sum(-1)
        ratio = (new - old).exp()
        loss = -torch.minimum(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()

print(rewards.sum(1).mean().item())
