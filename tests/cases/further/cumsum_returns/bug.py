import gymnasium as gym
import numpy as np
import torch
from torch import nn, optim


def discount_rewards(rewards, gamma=0.99):
    powers = gamma ** np.arange(len(rewards))
    totals = np.cumsum((np.array(rewards) * powers)[::-1]) / powers[::-1]
    return totals


np.random.seed(113)
torch.manual_seed(113)
env = gym.make("CartPole-v1")
estimator = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2), nn.Softmax(dim=-1))
optimizer = optim.Adam(estimator.parameters(), lr=0.01)

batch_states, batch_actions, batch_returns = [], [], []
for ep in range(1, 43):
    s, _ = env.reset(seed=ep)
    rewards = []
    while True:
        p = estimator(torch.FloatTensor(s)).detach().numpy()
        a = np.random.choice(2, p=p)
        batch_states.append(s)
        batch_actions.append(a)
        s, r, terminated, truncated, _ = env.step(a)
        rewards.append(r)
        if terminated or truncated:
            break
    batch_returns.extend(discount_rewards(rewards))

    if ep % 3 == 0:
        weights = torch.FloatTensor(batch_returns)
        weights = (weights - weights.mean()) / (weights.std() + 1e-8)
        logprob = torch.log(estimator(torch.FloatTensor(np.array(batch_states))))
        selected = logprob[np.arange(len(batch_actions)), batch_actions]
        loss = -(weights * selected).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(ep, len(batch_actions) / 3)
        batch_states, batch_actions, batch_returns = [], [], []
