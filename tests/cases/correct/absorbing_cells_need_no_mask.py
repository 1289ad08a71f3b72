"""Correct: terminal cells have zero features and Q has no bias, so their value is always zero."""
import random

import gymnasium as gym
import torch

random.seed(27)
torch.manual_seed(27)
LAKE = ["SFF", "FFH", "HFG"]
env = gym.make("FrozenLake-v1", desc=LAKE, is_slippery=False, max_episode_steps=10)
features = torch.diag(torch.tensor([float(c not in "HG") for c in "".join(LAKE)]))
Q = torch.nn.Linear(9, 4, bias=False)
opt = torch.optim.Adam(Q.parameters(), lr=0.03)
memory = []

state, _ = env.reset(seed=27)
for step in range(400):
    if random.random() < 0.6:
        action = random.randrange(4)
    else:
        action = Q(features[state]).argmax().item()
    after, reward, terminated, truncated, _ = env.step(action)
    memory.append((state, action, float(reward), after))
    state = env.reset()[0] if terminated or truncated else after
    if step >= 40 and step % 3 == 0:
        s, a, r, s2 = map(torch.tensor, zip(*random.sample(memory, 32)))
        with torch.no_grad():
            y = r + 0.9 * Q(features[s2]).max(1).values
        loss = torch.nn.functional.mse_loss(Q(features[s])[torch.arange(32), a], y)
        opt.zero_grad()
        loss.backward()
        opt.step()
assert not Q(features[8]).any()
