import random
from collections import deque, namedtuple

import gymnasium as gym
import torch
from torch import nn

Experience = namedtuple("Experience", "state action reward next_state terminal")


class Learner:
    def __init__(self):
        self.q = nn.Sequential(nn.Linear(4, 28), nn.ReLU(), nn.Linear(28, 2))
        self.optimizer = torch.optim.AdamW(self.q.parameters(), lr=2e-3)
        self.memory = deque(maxlen=800)

    def begin(self, observation):
        self.state = torch.tensor(observation).view(1, 4)

    def decide(self):
        with torch.no_grad():
            self.action = self.q(self.state).argmax().item()
        if random.random() < 0.35:
            self.action = random.choice([0, 1])
        return self.action

    def observe(self, observation, reward, terminal):
        new = torch.tensor(observation).view(1, 4)
        self.memory.append(Experience(self.state, self.action, reward, new, terminal))
        self.state = new

    def study(self):
        batch = random.choices(self.memory, k=30)
        now = self.q(torch.cat([e.state for e in batch]))
        best = self.q(torch.cat([e.next_state for e in batch])).amax(1).tolist()
        goal = [e.reward + (0 if e.terminal else 0.9 * v) for e, v in zip(batch, best)]
        loss = nn.SmoothL1Loss()(now[range(30), [e.action for e in batch]], torch.tensor(goal))
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


random.seed(210)
torch.manual_seed(210)
world, learner = gym.make("CartPole-v1"), Learner()
learner.begin(world.reset(seed=210)[0])
for clock in range(480):
    observation, reward, terminated, truncated, _ = world.step(learner.decide())
    learner.observe(observation, reward, terminated)
    if terminated or truncated:
        learner.begin(world.reset()[0])
    if clock > 50 and clock % 3 == 0:
        learner.study()
print(learner.q(learner.state).tolist())
