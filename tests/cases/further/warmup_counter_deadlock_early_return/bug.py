import random
from collections import deque

import gymnasium as gym
import torch
import torch.nn as nn
import torch.nn.functional as F


class Learner:
    def __init__(self, warmup=80):
        self.q = nn.Sequential(nn.Linear(2, 24), nn.ReLU(), nn.Linear(24, 3))
        self.opt = torch.optim.RMSprop(self.q.parameters(), lr=1e-3)
        self.rows = deque(maxlen=1000)
        self.calls, self.warmup = 0, warmup

    def act(self, x):
        return random.randrange(3) if random.random() < 0.3 else int(self.q(x).argmax())

    def learn(self):
        if self.calls < self.warmup:
            return
        self.calls += 1
        s, a, r, s2, end = zip(*random.sample(self.rows, 32))
        with torch.no_grad():
            y = torch.tensor(r) + 0.95 * ~torch.tensor(end) * self.q(torch.stack(s2)).amax(1)
        loss = F.huber_loss(self.q(torch.stack(s))[range(32), list(a)], y)
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()


random.seed(161)
torch.manual_seed(161)
env, agent = gym.make("MountainCar-v0", max_episode_steps=70), Learner()
gain = torch.tensor([1.0, 15.0])

for episode in range(8):
    x = torch.tensor(env.reset(seed=episode)[0]) * gain
    for t in range(70):
        action = agent.act(x)
        obs, reward, terminated, truncated, _ = env.step(action)
        x2 = torch.tensor(obs) * gain
        agent.rows.append((x, action, reward, x2, terminated))
        x = x2
        if t % 2:
            agent.learn()
        if terminated or truncated:
            break
    print(episode, obs[0])
