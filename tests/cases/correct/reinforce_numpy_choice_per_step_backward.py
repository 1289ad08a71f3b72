"""Correct: NumPy draws from the policy; gradients add up over three episodes before each step."""
import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn

np.random.seed(14)
torch.manual_seed(14)
env = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1", max_episode_steps=40))
policy = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2), nn.Softmax(dim=-1))
optimizer = torch.optim.Adam(policy.parameters(), lr=0.01)
gamma, baseline = 0.98, 0.0

for episode in range(1, 19):
    state, _ = env.reset(seed=episode)
    data = []
    done = False
    while not done:
        probs = policy(torch.from_numpy(state))
        p = probs.detach().double().numpy()
        action = np.random.choice(2, p=p / p.sum())
        state, reward, terminated, truncated, info = env.step(action)
        data.append((reward, probs[action]))
        done = terminated or truncated
    R, total = 0.0, 0.0
    for reward, prob in data[::-1]:
        R = reward + gamma * R
        total += R
        loss = -torch.log(prob) * (R - baseline) / 3
        loss.backward()
    baseline += 0.3 * (total / len(data) - baseline)
    if episode % 3 == 0:
        optimizer.step()
        optimizer.zero_grad()
print("mean score", np.mean(env.return_queue))
