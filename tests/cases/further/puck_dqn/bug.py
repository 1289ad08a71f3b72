import random

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn

MOVES = np.array([[0.2, 0], [-0.2, 0], [0, 0.2], [0, -0.2]], dtype=np.float32)


class Puck(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.pos = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.pos, {}

    def step(self, action):
        np.clip(self.pos + MOVES[action], -1, 1, out=self.pos)
        distance = float(np.linalg.norm(self.pos))
        return self.pos, -distance, distance < 0.3, False, {}


random.seed(102)
torch.manual_seed(102)
env = gym.wrappers.TimeLimit(Puck(), 20)
model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 4))
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
history = []

for episode in range(30):
    state, _ = env.reset(seed=episode)
    over = False
    while not over:
        action = model(torch.tensor(state)).argmax().item()
        if random.random() < 0.4:
            action = random.randrange(4)
        new_state, reward, arrived, late, _ = env.step(action)
        history.append([state, action, reward, new_state, arrived])
        state, over = new_state, arrived or late
    for _ in range(4 if len(history) > 48 else 0):
        rows = random.sample(history, 48)
        s, a, r, ns, end = [torch.tensor(np.array([row[k] for row in rows])) for k in range(5)]
        y = r.float() + 0.9 * model(ns).detach().amax(1) * ~end
        loss = nn.functional.smooth_l1_loss(model(s)[range(48), a], y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(len(history), loss.item())
