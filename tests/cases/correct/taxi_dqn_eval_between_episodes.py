"""Correct: greedy test episodes share the training env, start with a reset and are not stored."""
import random
from collections import deque, namedtuple

import gymnasium as gym
import torch
import torch.nn as nn

Transition = namedtuple("Transition", "state action reward next_state")
random.seed(4)
torch.manual_seed(4)
env = gym.make(next(name for name in gym.registry if name.startswith("Taxi-")), max_episode_steps=30)
env.reset(seed=4)


def build():
    return nn.Sequential(nn.Embedding(500, 8), nn.Linear(8, 24), nn.ReLU(), nn.Linear(24, 6))


policy_net, target_net = build(), build()
target_net.load_state_dict(policy_net.state_dict())
opt = torch.optim.AdamW(policy_net.parameters(), lr=3e-3)
memory = deque(maxlen=1000)


def optimize():
    batch = Transition(*zip(*random.sample(memory, 24)))
    alive = torch.tensor([s is not None for s in batch.next_state])
    following = torch.tensor([s for s in batch.next_state if s is not None], dtype=torch.long)
    future = torch.zeros(24)
    with torch.no_grad():
        future[alive] = target_net(following).max(1).values
    q = policy_net(torch.tensor(batch.state)).gather(1, torch.tensor(batch.action)[:, None])
    loss = nn.SmoothL1Loss()(q[:, 0], torch.tensor(batch.reward) + 0.95 * future)
    opt.zero_grad()
    loss.backward()
    opt.step()


def play(train):
    state, _ = env.reset()
    score, done = 0, False
    while not done:
        with torch.no_grad():
            action = policy_net(torch.tensor([state])).argmax().item()
        if train and random.random() < 0.5:
            action = random.randrange(6)
        after, reward, terminated, truncated, _ = env.step(action)
        if train:
            memory.append(Transition(state, action, float(reward), None if terminated else after))
            if len(memory) >= 48 and len(memory) % 2 == 0:
                optimize()
        state, score, done = after, score + reward, terminated or truncated
    return score


for episode in range(8):
    play(train=True)
    if episode % 2:
        target_net.load_state_dict(policy_net.state_dict())
        print("test score", play(train=False))
