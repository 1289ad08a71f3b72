import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

EPSILON, GAMMA = 0.3, 0.95
np.random.seed(23)
torch.manual_seed(23)
env = gym.make("CliffWalking-v1", max_episode_steps=40)
qnet = nn.Sequential(nn.Embedding(48, 16), nn.Tanh(), nn.Linear(16, 4))
optimizer = torch.optim.Adam(qnet.parameters(), lr=5e-3)


def action_probs(q):
    probs = np.full(4, EPSILON / 4)
    probs[q.argmax()] += 1 - EPSILON
    return probs


state, _ = env.reset(seed=23)

for step in range(200):
    q = qnet(torch.tensor(state))
    action = np.random.choice(4, p=action_probs(q.detach().numpy()))
    next_state, reward, terminated, truncated, _ = env.step(action)
    target = reward / 20
    if not terminated:
        q_next = qnet(torch.tensor(next_state)).detach().numpy()
        target += GAMMA * np.sum(action_probs(q_next) * q_next)
    loss = F.mse_loss(q[action], torch.tensor(target, dtype=torch.float32))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    state = env.reset()[0] if terminated or truncated else next_state

print(qnet(torch.tensor(36)).tolist())
