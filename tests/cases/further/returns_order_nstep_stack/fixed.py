import gymnasium as gym
import torch
import torch.nn as nn
import torch.nn.functional as F


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(3, 32), nn.Tanh())
        self.heads = nn.Linear(32, 3)

    def forward(self, obs):
        a, b, v = self.heads(self.trunk(torch.tensor(obs))).unbind(-1)
        return torch.distributions.Beta(F.softplus(a) + 1, F.softplus(b) + 1), v


torch.manual_seed(21)
env = gym.make("Pendulum-v1", max_episode_steps=64)
net = Net()
opt = torch.optim.RMSprop(net.parameters(), lr=7e-4)
obs, _ = env.reset(seed=21)

for update in range(48):
    logps, values, rewards = [], [], []
    for _ in range(16):
        dist, v = net(obs)
        u = dist.sample()
        obs, reward, terminated, truncated, _ = env.step([4 * u.item() - 2])
        logps.append(dist.log_prob(u))
        values.append(v)
        rewards.append(float(reward) / 16)
        if terminated or truncated:
            break
    tails = [net(obs)[1].detach() * (not terminated)]
    while rewards:
        tails.append(rewards.pop() + 0.9 * tails[-1])
    returns = torch.stack(tails[1:]).flip(0)
    advantage = returns - torch.stack(values)
    loss = advantage.square().mean() - (torch.stack(logps) * advantage.detach()).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    if terminated or truncated:
        obs, _ = env.reset()

print(loss.item())
