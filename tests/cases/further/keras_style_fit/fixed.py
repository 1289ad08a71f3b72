import random
from collections import deque

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


class Brain:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 2))
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=0.001)

    def predict(self, x):
        with torch.no_grad():
            return self.model(torch.tensor(x)).numpy()

    def fit(self, x, y):
        self.optimizer.zero_grad()
        loss = nn.MSELoss()(self.model(torch.tensor(x)), torch.tensor(y))
        loss.backward()
        self.optimizer.step()


def experience_replay(brain, memory):
    minibatch = random.sample(memory, 24)
    states = np.array([m[0] for m in minibatch])
    target_f = brain.predict(states)
    future = brain.predict(np.array([m[3] for m in minibatch]))
    for i, (_, action, reward, _, done) in enumerate(minibatch):
        target_f[i][action] = reward if done else reward + 0.95 * np.amax(future[i])
    brain.fit(states, target_f)


random.seed(105)
torch.manual_seed(105)
env = gym.make("CartPole-v1")
brain, memory, epsilon = Brain(), deque(maxlen=2000), 1.0
for e in range(18):
    state, _ = env.reset(seed=e)
    for time in range(500):
        if random.random() <= epsilon:
            action = random.randrange(2)
        else:
            action = np.argmax(brain.predict(state[np.newaxis])[0])
        next_state, reward, done, truncated, _ = env.step(action)
        memory.append((state, action, reward, next_state, done))
        state = next_state
        if len(memory) > 24 and time % 2:
            experience_replay(brain, memory)
        if done or truncated:
            break
    epsilon *= 0.93
    print(f"episode: {e}, score: {time}")
