import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


def encode(hand):
    total, dealer, ace = hand
    return [total / 21, dealer / 10, float(ace)]


rng = np.random.default_rng(33)
torch.manual_seed(33)
table = gym.make("Blackjack-v1")
table.reset(seed=33)
player = nn.Sequential(nn.Linear(3, 16), nn.GELU(), nn.Linear(16, 2))
optimizer = torch.optim.AdamW(player.parameters(), lr=5e-3)
criterion = nn.CrossEntropyLoss(reduction="none")

for session in range(60):
    hands, moves, payouts = [], [], []
    for game in range(10):
        hand, _ = table.reset()
        over = False
        while not over:
            hands.append(encode(hand))
            with torch.no_grad():
                p_hit = player(torch.tensor(hands[-1])).softmax(0)[1].item()
            moves.append(int(rng.random() < p_hit))
            hand, payout, terminated, truncated, _ = table.step(moves[-1])
            over = terminated or truncated
        payouts += [payout] * (len(moves) - len(payouts))
    scores = criterion(player(torch.tensor(hands)), torch.tensor(moves))
    loss = -(scores * torch.tensor(payouts)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print("mean payout", np.mean(payouts))
