"""Correct: Monte Carlo control; rows are added last step first, each with its own return."""
import random

import gymnasium as gym
import torch
from torch import nn

random.seed(3)
torch.manual_seed(3)
env = gym.make("Blackjack-v1")
env.reset(seed=3)
Q = nn.Sequential(nn.Linear(3, 24), nn.ReLU(), nn.Linear(24, 2))
opt = torch.optim.Adam(Q.parameters(), lr=0.01)


def features(hand):
    total, dealer, ace = hand
    return [total / 21, dealer / 10, float(ace)]


for batch in range(25):
    X, A, Y = [], [], []
    for game in range(16):
        hand, _ = env.reset()
        history, over = [], False
        while not over:
            if random.random() < 0.25:
                move = random.randrange(2)
            else:
                move = int(Q(torch.tensor(features(hand))).argmax())
            new_hand, reward, terminated, truncated, _ = env.step(move)
            history.append((hand, move, reward))
            hand, over = new_hand, terminated or truncated
        G = 0.0
        for hand, move, reward in reversed(history):
            G += reward
            X.append(features(hand))
            A.append(move)
            Y.append(G)
    prediction = Q(torch.tensor(X))[range(len(A)), A]
    loss = nn.MSELoss()(prediction, torch.tensor(Y))
    opt.zero_grad()
    loss.backward()
    opt.step()
