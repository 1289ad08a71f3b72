import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset


def gather_experience(n):
    env = gym.make("CartPole-v1")
    env.action_space.seed(121)
    obs, _ = env.reset(seed=121)
    rows = []
    for _ in range(n):
        action = env.action_space.sample()
        after, reward, terminated, truncated, _ = env.step(action)
        rows.append((obs, action, np.float32(reward), after, terminated))
        obs = env.reset()[0] if terminated or truncated else after
    return TensorDataset(*[torch.from_numpy(np.array(column)) for column in zip(*rows)])


torch.manual_seed(121)
loader = DataLoader(gather_experience(512), batch_size=64, shuffle=True)
critic = nn.Sequential(nn.Linear(4, 24), nn.ReLU(), nn.Linear(24, 2))
optimizer = torch.optim.SGD(critic.parameters(), lr=0.03, momentum=0.5)
scaler = torch.amp.GradScaler("cpu", init_scale=4096.0)

for epoch in range(10):
    for obs, action, reward, after, terminated in loader:
        with torch.autocast("cpu", dtype=torch.float16):
            q = critic(obs).float().gather(1, action.unsqueeze(1)).squeeze(1)
            q_after = critic(after).float().detach().amax(dim=1)
        target = reward + 0.9 * q_after.masked_fill(terminated, 0.0)
        loss = nn.functional.huber_loss(q, target)
        optimizer.zero_grad(set_to_none=True)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(critic.parameters(), max_norm=1.0)
        scaler.step(optimizer)
        scaler.update()
    print(f"epoch {epoch}: mean Q {q.mean().item():.3f}")
