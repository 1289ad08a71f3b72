import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
from stable_baselines3.common.vec_env import DummyVecEnv
from torch.distributions import Categorical


def make_env():
    return gym.make("Acrobot-v1", max_episode_steps=20)


def landing(obs, infos):
    rows = [info.get("terminal_observation", row) for row, info in zip(obs, infos)]
    return torch.tensor(np.stack(rows))


torch.manual_seed(35)
venv = DummyVecEnv([make_env] * 5)
venv.seed(35)
pi = nn.Sequential(nn.Linear(6, 24), nn.Tanh(), nn.Linear(24, 3))
v = nn.Sequential(nn.Linear(6, 24), nn.Tanh(), nn.Linear(24, 1), nn.Flatten(0))
opt = torch.optim.Adam([{"params": pi.parameters()}, {"params": v.parameters(), "lr": 1e-2}])
obs = venv.reset()

for step in range(160):
    x = torch.tensor(obs)
    dist = Categorical(logits=pi(x))
    actions = dist.sample()
    obs, rewards, dones, infos = venv.step(actions.numpy())
    stop = torch.tensor(dones & ~np.array([i["TimeLimit.truncated"] for i in infos]))
    with torch.no_grad():
        target = torch.tensor(rewards) + 0.95 * torch.where(stop, 0.0, v(landing(obs, infos)))
    td = target - v(x)
    loss = td.square() - dist.log_prob(actions) * td.detach() - 0.01 * dist.entropy()
    opt.zero_grad()
    loss.mean().backward()
    opt.step()

print(v(x).mean().item())
