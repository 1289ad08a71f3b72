import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 20), nn.Tanh(), nn.Linear(20, 1))

    def prepare(self, obs):
        packed = np.asarray(obs / [2.4, 3.0, 0.25, 3.0]).astype(np.float32)
        return torch.from_numpy(packed).float()

    def forward(self, obs):
        return torch.distributions.Bernoulli(logits=self.layers(self.prepare(obs))[..., 0])


torch.manual_seed(27)
env, agent = gym.make("CartPole-v1"), Agent()
opt = torch.optim.SGD(agent.parameters(), lr=2e-3, momentum=0.5)
baseline = 20.0

for episode in range(40):
    obs, _ = env.reset(seed=episode)
    total_logp, score, over = 0.0, 0.0, False
    while not over:
        dist = agent.forward(obs)
        push = dist.sample()
        obs, reward, terminated, truncated, _ = env.step(int(push))
        total_logp = total_logp + dist.log_prob(push)
        score, over = score + reward, terminated or truncated
    opt.zero_grad()
    (-(score - baseline) / 10 * total_logp).backward()
    opt.step()
    baseline += 0.1 * (score - baseline)

print("average score", baseline)
