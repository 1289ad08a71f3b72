from dataclasses import dataclass

import gymnasium as gym
import torch
import torch.nn as nn


@dataclass
class Config:
    seed: int = 205
    steps: int = 200
    discount: float = 0.96
    width: int = 18


cfg = Config()
torch.manual_seed(cfg.seed)
env = gym.make("CartPole-v1")
nets = nn.ModuleDict({
    name: nn.Sequential(nn.Linear(4, cfg.width), nn.ReLU(), nn.Linear(cfg.width, size))
    for name, size in [("actor", 2), ("critic", 1)]
})
optimizer = torch.optim.Adam(nets.parameters(), lr=3e-3)

here = torch.as_tensor(env.reset(seed=cfg.seed)[0])[None]
for _ in range(cfg.steps):
    probs = nets["actor"](here).softmax(dim=1)
    choice = probs.multinomial(1).item()
    there, reward, terminated, truncated, _ = env.step(choice)
    there = torch.as_tensor(there)[None]

    v_there = nets["critic"](there).detach()
    td_target = reward + cfg.discount * v_there * (1 - int(terminated))
    td_error = td_target - nets["critic"](here)
    optimizer.zero_grad()
    (td_error.square() - probs[0, choice].log() * td_error.item()).sum().backward()
    optimizer.step()

    here = torch.as_tensor(env.reset()[0])[None] if terminated or truncated else there
print(v_there.item())
