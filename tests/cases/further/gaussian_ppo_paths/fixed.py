import gymnasium as gym
import numpy as np
import torch
from torch import nn


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 1))
        self.value = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 1))
        self.log_std = nn.Parameter(torch.tensor([-0.5]))

    def pi(self, x):
        return torch.distributions.Normal(self.mean(x), self.log_std.exp())


def finish_path(rewards, values, last_value):
    values = np.append(values, last_value)
    adv = np.array(rewards) + 0.95 * values[1:] - values[:-1]
    for t in range(len(adv) - 2, -1, -1):
        adv[t] += 0.95 * 0.9 * adv[t + 1]
    return adv.tolist(), (adv + values[:-1]).tolist()


torch.manual_seed(206)
env = gym.wrappers.ClipAction(gym.make("Pendulum-v1", max_episode_steps=32))
agent = Agent()
optimizer = torch.optim.Adam(agent.parameters(), lr=3e-3)
obs, _ = env.reset(seed=206)

for _ in range(8):
    xs, acts, advs, rets, rewards, values = [], [], [], [], [], []
    with torch.no_grad():
        for t in range(110):
            xs.append(torch.tensor(obs))
            acts.append(agent.pi(xs[-1]).sample())
            values.append(agent.value(xs[-1]).item())
            obs, reward, terminated, truncated, _ = env.step(acts[-1].numpy())
            rewards.append(reward / 8)
            over = terminated or truncated
            if over or t == 109:
                last = 0.0 if terminated else agent.value(torch.tensor(obs)).item()
                adv, ret = finish_path(rewards, values, last)
                advs, rets, rewards, values = advs + adv, rets + ret, [], []
            if over:
                obs, _ = env.reset()
        x, act, adv, ret = torch.stack(xs), torch.stack(acts), *torch.tensor([advs, rets])
        adv = (adv - adv.mean()) / adv.std()
        before = agent.pi(x).log_prob(act).sum(1)
    for _ in range(6):
        ratio = (agent.pi(x).log_prob(act).sum(1) - before).exp()
        gain = torch.min(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()
        loss = nn.functional.mse_loss(agent.value(x)[:, 0], ret) - gain
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(loss.item())
