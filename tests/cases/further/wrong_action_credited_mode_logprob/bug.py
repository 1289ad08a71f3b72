import random

import gymnasium as gym
import torch
import torch.nn as nn


class Gambler(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(45, 16), nn.Tanh(), nn.Linear(16, 2))

    def forward(self, cards):
        logp = self.net(torch.tensor(cards, dtype=torch.float32)).log_softmax(0)
        move = random.choices([0, 1], weights=logp.exp().tolist())[0]
        return move, logp.max()


def play(env, agent):
    cards, _ = env.reset()
    terms = []
    while True:
        move, logp = agent(cards)
        terms.append(logp)
        cards, payout, terminated, truncated, _ = env.step(move)
        if terminated or truncated:
            return -payout * sum(terms), payout


random.seed(55)
torch.manual_seed(55)
env = gym.wrappers.FlattenObservation(gym.make("Blackjack-v1"))
env.reset(seed=55)
agent = Gambler()
opt = torch.optim.Adam(agent.parameters(), lr=3e-3)

for night in range(70):
    losses, payouts = zip(*(play(env, agent) for _ in range(8)))
    opt.zero_grad()
    torch.stack(losses).mean().backward()
    opt.step()

print("last night", sum(payouts))
