"""Actor-critic on CartPole, with one update after each episode.

It should keep the pole up for nearly all of the 500 steps.
As it is, it stops at the first update with "element 0 of tensors does not require grad".
Repaired, the greedy return is 500, or nearly.

Usage: python 01_a2c_no_grad.py [SEED]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA = 0.99


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
        self.critic = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))

    def forward(self, obs: torch.Tensor):
        return self.actor(obs), self.critic(obs).squeeze(-1)


@torch.no_grad()
def select_action(obs: np.ndarray):
    logits, value = model(torch.from_numpy(obs))
    policy = Categorical(logits=logits)
    action = policy.sample()
    return action.item(), policy.log_prob(action), value


torch.manual_seed(SEED)
env = gym.make("CartPole-v1")
env.reset(seed=SEED)
model = ActorCritic()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
scores = []

for episode in range(1, 1001):
    obs, _ = env.reset()
    log_probs, values, rewards, done = [], [], [], False
    while not done:
        action, log_prob, value = select_action(obs)
        obs, reward, terminated, truncated, _ = env.step(action)
        log_probs.append(log_prob)
        values.append(value)
        rewards.append(reward)
        done = terminated or truncated

    # If only the time ran out, the critic estimates the rest of the return.
    future = model(torch.from_numpy(obs))[1].item() * (1.0 - terminated)
    returns = []
    for reward in reversed(rewards):
        future = reward + GAMMA * future
        returns.insert(0, future)
    returns, values = torch.tensor(returns), torch.stack(values)

    advantage = returns - values.detach()
    loss = -(torch.stack(log_probs) * advantage).mean() + F.mse_loss(values, returns)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

    scores.append(sum(rewards))
    if episode % 20 == 0:
        print(f"episode {episode}: mean return {np.mean(scores[-20:]):.1f}")
    if np.mean(scores[-10:]) >= 475:
        break

total = 0.0
for _ in range(20):
    obs, _ = env.reset()
    done = False
    while not done:
        logits, _ = model(torch.from_numpy(obs))
        obs, reward, terminated, truncated, _ = env.step(logits.argmax().item())
        total += reward
        done = terminated or truncated
print(f"greedy return over 20 episodes: {total / 20:.1f}")
