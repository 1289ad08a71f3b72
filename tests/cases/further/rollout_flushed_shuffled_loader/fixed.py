import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(121)
env = gym.make("CartPole-v1")
policy = nn.Sequential(nn.Linear(4, 24), nn.ELU(), nn.Linear(24, 2))
opt = torch.optim.Adam(policy.parameters(), lr=2e-3)


@torch.no_grad()
def record(seed):
    obs, _ = env.reset(seed=seed)
    steps, over = [], False
    while not over:
        action = torch.multinomial(policy(torch.tensor(obs)).softmax(0), 1).item()
        nxt, reward, terminated, truncated, _ = env.step(action)
        steps.append({"obs": obs, "action": action, "reward": np.float32(reward - abs(nxt[2]))})
        obs, over = nxt, terminated or truncated
    return steps


for episode in range(50):
    steps = record(episode)
    loader = torch.utils.data.DataLoader(steps, batch_size=len(steps), shuffle=False)
    for batch in loader:
        returns = batch["reward"].clone()
        for t in range(len(returns) - 2, -1, -1):
            returns[t] += 0.98 * returns[t + 1]
        nll = F.cross_entropy(policy(batch["obs"]), batch["action"], reduction="none")
        loss = (nll * (returns - returns.mean())).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()

print("last episode", len(steps))
