"""Correct: SARSA bootstraps from the action it takes next, also at the loop's own step limit."""
import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F

rng = np.random.default_rng(2)
torch.manual_seed(2)
env = gym.make("CliffWalking-v1")
table = torch.nn.Embedding(48, 4)
torch.nn.init.zeros_(table.weight)
opt = torch.optim.SGD(table.parameters(), lr=0.25)


def choose(s):
    if rng.random() < 0.15:
        return int(rng.integers(4))
    values = table(torch.tensor(s)).detach().numpy()
    return int(rng.choice(np.flatnonzero(values == values.max())))


for episode in range(5):
    s, _ = env.reset(seed=episode)
    a = choose(s)
    for t in range(36):
        s2, r, terminated, truncated, _ = env.step(a)
        a2 = choose(s2)
        with torch.no_grad():
            y = r + 0.99 * (1 - terminated) * table(torch.tensor(s2))[a2]
        loss = F.mse_loss(table(torch.tensor(s))[a], y)
        opt.zero_grad()
        loss.backward()
        opt.step()
        if terminated or truncated:
            break
        s, a = s2, a2
