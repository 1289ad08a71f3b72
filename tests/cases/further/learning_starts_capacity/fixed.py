import argparse
import collections
import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

args = argparse.Namespace(
    seed=221,
    total_steps=1500,
    buffer_size=400,
    learning_starts=200,
    train_every=10,
    batch_size=32,
)
random.seed(args.seed)
torch.manual_seed(args.seed)
env = gym.make("CartPole-v1")
q_network = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
optimizer = torch.optim.Adam(q_network.parameters(), lr=2e-3)
rb = collections.deque(maxlen=args.buffer_size)

obs, _ = env.reset(seed=args.seed)
episodes = 0
for global_step in range(args.total_steps):
    if random.random() < max(0.1, 1 - global_step / 1000):
        action = random.randint(0, 1)
    else:
        action = torch.argmax(q_network(torch.Tensor(obs))).item()
    next_obs, reward, termination, truncation, _ = env.step(action)
    rb.append((obs, action, reward, next_obs, termination))
    obs = next_obs
    if termination or truncation:
        obs, _ = env.reset()
        episodes += 1

    if len(rb) >= args.learning_starts and global_step % args.train_every == 0:
        columns = zip(*random.sample(rb, args.batch_size))
        s, a, r, s_next, done = (torch.tensor(np.array(c, dtype=np.float32)) for c in columns)
        with torch.no_grad():
            td_target = r + 0.95 * q_network(s_next).max(dim=1)[0] * (1 - done)
        old_val = q_network(s).gather(1, a.long().unsqueeze(1)).squeeze(1)
        loss = nn.functional.mse_loss(old_val, td_target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print("mean episode length", args.total_steps / episodes)
