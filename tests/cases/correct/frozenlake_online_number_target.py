"""Correct: online Q-learning whose target is a Python number, bootstrapped unless terminated."""
import random

import gymnasium as gym
import torch
import torch.nn as nn

random.seed(1)
torch.manual_seed(1)
env = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=12)
env.action_space.seed(1)
model = nn.Linear(16, 4, bias=False)
nn.init.uniform_(model.weight, 0.4, 0.6)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)


def one_hot(cell):
    x = torch.zeros(16)
    x[cell] = 1
    return x


for episode in range(16):
    state, _ = env.reset(seed=episode)
    while True:
        q = model(one_hot(state))
        if random.random() < 0.3:
            action = int(env.action_space.sample())
        else:
            action = q.argmax().item()
        new_state, reward, terminated, truncated, _ = env.step(action)
        target = float(reward)
        if not terminated:
            target += 0.95 * model(one_hot(new_state)).max().item()
        loss = (target - q[action]) ** 2
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        state = new_state
        if terminated or truncated:
            break
