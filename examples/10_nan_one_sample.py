"""PPO on CartPole, with rollouts of a fixed length and shuffled minibatches.

It should keep the pole up for all 500 steps.
As it is, it stops in the first update with "Expected parameter logits ... but found invalid
values".
Repaired, the greedy return is 500.

Usage: python 10_nan_one_sample.py [SEED]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
GAMMA, LAMBDA = 0.98, 0.9
ROLLOUT, EPOCHS, MINIBATCHES = 1000, 8, 3


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))
        self.critic = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 1))

    def forward(self, obs: torch.Tensor):
        return Categorical(logits=self.actor(obs)), self.critic(obs).squeeze(-1)


def learn(steps: list[tuple]):
    columns = (torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*steps))
    obs, action, reward, next_obs, terminated, done = columns
    with torch.no_grad():
        policy, value = model(obs)
        old_log_prob = policy.log_prob(action)
        gae = reward + GAMMA * model(next_obs)[1] * (1.0 - terminated) - value
        for t in reversed(range(ROLLOUT - 1)):
            gae[t] += GAMMA * LAMBDA * gae[t + 1] * (1.0 - done[t])
        returns = value + gae

    for _ in range(EPOCHS):
        for rows in torch.randperm(ROLLOUT).split(ROLLOUT // MINIBATCHES):
            advantage = (gae[rows] - gae[rows].mean()) / (gae[rows].std() + 1e-8)
            policy, value = model(obs[rows])
            ratio = (policy.log_prob(action[rows]) - old_log_prob[rows]).exp()
            actor_loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
            optimizer.zero_grad()
            (actor_loss + F.mse_loss(value, returns[rows])).backward()
            optimizer.step()


torch.manual_seed(SEED)
env = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"), buffer_length=10)
model = ActorCritic()
optimizer = torch.optim.Adam(model.parameters(), lr=0.005)

obs, _ = env.reset(seed=SEED)
for update in range(1, 31):
    steps = []
    for _ in range(ROLLOUT):
        with torch.no_grad():
            action = model(torch.from_numpy(obs))[0].sample().item()
        next_obs, reward, terminated, truncated, _ = env.step(action)
        steps.append((obs, action, reward, next_obs, terminated, terminated or truncated))
        obs = env.reset()[0] if terminated or truncated else next_obs
    print(f"update {update}: mean return {np.mean(env.return_queue):.1f}")
    learn(steps)

for _ in range(10):
    obs, _ = env.reset()
    done = False
    while not done:
        action = model.actor(torch.from_numpy(obs)).argmax().item()
        obs, _, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
print(f"greedy return over 10 episodes: {np.mean(env.return_queue):.1f}")
