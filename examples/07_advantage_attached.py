"""One-step actor-critic on the frozen lake without slipping.

It should reach the goal, for a return of 1. No state can be worth more than that.
As it is, no error is raised, but the value of the start passes 1 and the greedy return is 0.
Repaired, the value approaches 0.9 ** 5 = 0.59, and the greedy return is 1.

Usage: python 07_advantage_attached.py [SEED]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA = 0.9
ROLLOUT = 100


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = nn.Linear(16, 4, bias=False)
        self.critic = nn.Linear(16, 1, bias=False)
        nn.init.zeros_(self.critic.weight)

    def forward(self, state: torch.Tensor):
        features = F.one_hot(state, 16).float()
        return self.actor(features), self.critic(features).squeeze(-1)


def learn(rollout: list[tuple]):
    state, action, reward, next_state, terminated = map(torch.tensor, zip(*rollout))
    logits, value = model(state)
    with torch.no_grad():
        _, next_value = model(next_state)
    td_error = reward + GAMMA * next_value * (1.0 - terminated) - value
    actor_loss = -(Categorical(logits=logits).log_prob(action) * td_error).mean()
    critic_loss = td_error.square().mean()
    optimizer.zero_grad()
    (actor_loss + 0.5 * critic_loss).backward()
    optimizer.step()


torch.manual_seed(SEED)
env = gym.make("FrozenLake-v1", is_slippery=False)
model = ActorCritic()
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
scores = []

state, _ = env.reset(seed=SEED)
for update in range(1, 201):
    rollout = []
    for _ in range(ROLLOUT):
        with torch.no_grad():
            logits, _ = model(torch.tensor(state))
        action = Categorical(logits=logits).sample().item()
        next_state, reward, terminated, truncated, _ = env.step(action)
        rollout.append((state, action, float(reward), next_state, float(terminated)))
        state = next_state
        if terminated or truncated:
            scores.append(reward)
            state, _ = env.reset()
    learn(rollout)
    if update % 20 == 0:
        mean, start = np.mean(scores[-50:]), model(torch.tensor(0))[1].item()
        print(f"update {update}: mean return {mean:.2f}, value of the start {start:.2f}")

# Neither the lake nor the greedy policy is random, so one episode tells all.
state, _ = env.reset()
score, done = 0.0, False
while not done:
    logits, _ = model(torch.tensor(state))
    state, reward, terminated, truncated, _ = env.step(logits.argmax().item())
    score += reward
    done = terminated or truncated
print(f"greedy return: {score:.1f}")
