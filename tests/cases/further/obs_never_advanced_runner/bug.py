import gymnasium as gym
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Normal


class Runner:
    def __init__(self, n):
        self.envs = gym.make_vec("Pendulum-v1", n, "sync", max_episode_steps=25)
        self.obs, _ = self.envs.reset(seed=9)

    def episode(self, policy):
        logps, rewards = [], []
        while True:
            loc, spread = policy(torch.tensor(self.obs)).unbind(-1)
            dist = Normal(loc, F.softplus(spread) + 0.1)
            u = dist.sample()
            torque = 2 * u.tanh().numpy()[:, None]
            obs, reward, terminated, truncated, _ = self.envs.step(torque)
            logps.append(dist.log_prob(u))
            rewards.append(torch.tensor(reward, dtype=torch.float32))
            if (terminated | truncated).all():
                self.obs, _ = self.envs.reset()
                return torch.stack(logps), torch.stack(rewards)


def main():
    torch.manual_seed(9)
    policy = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 2))
    opt = torch.optim.Adam(policy.parameters(), lr=3e-3)
    runner = Runner(3)
    for epoch in range(20):
        logps, rewards = runner.episode(policy)
        togo = rewards.flip(0).cumsum(0).flip(0)
        loss = -(logps * (togo - togo.mean(1, keepdim=True))).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
    print(rewards.sum(0).mean().item())


main()
