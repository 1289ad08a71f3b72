"""TODO: the algorithm and the task. Here: REINFORCE with a baseline, on the course's Tips.

It should find each guest's favourite dish.
As it is, it raises nothing, and on some seeds it settles on wrong dishes.
Repaired, it finds them all.

Usage: python NN_name.py [SEED]
"""

import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

import helpers.envs  # this registers the task

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
torch.manual_seed(SEED)
env = gym.make("AutogradClinic/Tips-v0")
env.reset(seed=SEED)
actor, baselines = nn.Linear(12, 4, bias=False), {}
optimizer = torch.optim.SGD(actor.parameters(), lr=0.5)

for _ in range(2000):
    obs, _ = env.reset()
    policy = Categorical(logits=actor(torch.from_numpy(obs)))
    action = policy.sample()
    _, reward, *_ = env.step(action.item())
    guest = obs.argmax()
    advantage = reward - baselines.setdefault(guest, reward)
    baselines[guest] += 0.1 * advantage
    loss = -policy.log_prob(action) * abs(advantage)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

found = actor(torch.eye(12)).argmax(dim=1) == torch.tensor(helpers.envs.tips.FAVOURITES)
print(f"favourites found, in percent: {100 * found.float().mean():.0f}")  # ends in the score
