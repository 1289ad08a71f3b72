import copy
import random
from collections import deque

import gymnasium as gym
import torch
import torch.nn as nn

random.seed(52)
torch.manual_seed(52)
env = gym.make("CartPole-v1")
model = nn.Sequential(nn.Linear(4, 32), nn.LeakyReLU(), nn.Linear(32, 2))
snapshot = copy.deepcopy(model)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
memory = deque(maxlen=1000)


def replay():
    loss = 0
    for s, a, r, s2, terminal in random.sample(memory, 8):
        y = r if terminal else r + 0.95 * snapshot(torch.tensor(s2)).max().item()
        loss = loss + (model(torch.tensor(s))[a] - y) ** 2 / 8
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


for episode in range(16):
    state, _ = env.reset(seed=episode)
    for t in range(500):
        action = model(torch.tensor(state)).argmax().item()
        if random.random() < 0.5:
            action = random.randrange(2)
        next_state, reward, terminated, truncated, _ = env.step(action)
        memory.append((state, action, reward, next_state, terminated))
        if len(memory) > 20 and t % 3 == 0:
            replay()
        if terminated or truncated:
            break
    snapshot.load_state_dict(model.state_dict())
    print(episode, t + 1, model(torch.zeros(4)).max().item())
