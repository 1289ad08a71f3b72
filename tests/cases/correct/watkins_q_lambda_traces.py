"""Correct: Watkins's Q(lambda) differentiates Q itself and steps along TD error times trace."""
import random

import gymnasium as gym
import torch

random.seed(23)
torch.manual_seed(23)
GAMMA, LAMBDA = 0.95, 0.8
env = gym.make("CartPole-v1", max_episode_steps=25)
net = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2))
opt = torch.optim.SGD(net.parameters(), lr=0.005)

steps = 0
while steps < 170:
    obs, _ = env.reset(seed=steps)
    traces = [torch.zeros_like(p) for p in net.parameters()]
    done = False
    while not done:
        q = net(torch.tensor(obs))
        greedy = q.argmax().item()
        action = random.randrange(2) if random.random() < 0.3 else greedy
        obs, reward, terminated, truncated, _ = env.step(action)
        with torch.no_grad():
            ahead = 0.0 if terminated else net(torch.tensor(obs)).max().item()
        delta = reward + GAMMA * ahead - q[action].item()
        opt.zero_grad()
        q[action].backward()
        # An exploratory action cuts the credit to earlier steps.
        decay = GAMMA * LAMBDA if action == greedy else 0.0
        for p, trace in zip(net.parameters(), traces):
            trace.mul_(decay).add_(p.grad)
            p.grad = -delta * trace
        opt.step()
        done = terminated or truncated
        steps += 1
