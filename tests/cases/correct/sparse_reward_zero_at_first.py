"""Correct: returns and gradients are exactly zero until exploration first reaches the goal."""
import gymnasium as gym
import torch
from torch import nn

torch.manual_seed(0)
env = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=30)
logits = nn.Embedding(16, 4)
nn.init.zeros_(logits.weight)
opt = torch.optim.Adam(logits.parameters(), lr=0.2)


def play():
    state, _ = env.reset()
    logps, rewards = [], []
    while True:
        logp = logits(torch.tensor(state)).log_softmax(0)
        action = torch.multinomial(logp.detach().exp(), 1).item()
        state, reward, terminated, truncated, _ = env.step(action)
        logps.append(logp[action])
        rewards.append(float(reward))
        if terminated or truncated:
            return torch.stack(logps), rewards


env.reset(seed=22)
successes = []
for episode in range(160):
    logps, rewards = play()
    returns, tail = [], 0.0
    for reward in reversed(rewards):
        tail = reward + 0.97 * tail
        returns.insert(0, tail)
    opt.zero_grad()
    (-logps @ torch.tensor(returns)).backward()
    opt.step()
    if rewards[-1]:
        successes.append(episode)
print("first successes", successes[:3], "of", len(successes))
