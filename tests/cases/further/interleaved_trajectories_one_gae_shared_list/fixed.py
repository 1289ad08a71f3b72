from dataclasses import dataclass

import gymnasium as gym
import torch
import torch.nn as nn


@dataclass
class Step:
    game: int
    logp: torch.Tensor
    reward: float
    last: bool


def rewards_to_go(steps):
    out, g = [], 0.0
    for step in reversed(steps):
        g = step.reward + (0.0 if step.last else 0.97 * g)
        out.append(g)
    return torch.tensor(out[::-1])


torch.manual_seed(37)
games = [gym.make("CartPole-v1") for _ in range(3)]
policy = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2), nn.LogSoftmax(-1))
opt = torch.optim.Adam(policy.parameters(), lr=3e-3)

for batch in range(20):
    live = {i: game.reset(seed=3 * batch + i)[0] for i, game in enumerate(games)}
    steps = []
    while live:
        for i in list(live):
            logps = policy(torch.tensor(live[i]))
            action = int(torch.multinomial(logps.exp(), 1))
            live[i], reward, terminated, truncated, _ = games[i].step(action)
            steps.append(Step(i, logps[action], reward, terminated or truncated))
            if terminated or truncated:
                del live[i]
    steps.sort(key=lambda step: step.game)
    weights = rewards_to_go(steps)
    loss = -torch.dot(torch.stack([s.logp for s in steps]), weights - weights.mean()) / 3
    opt.zero_grad()
    loss.backward()
    opt.step()

print("mean length", len(steps) / 3)
