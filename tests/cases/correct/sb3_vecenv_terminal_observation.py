"""Correct: ended rows store terminal_observation, and SB3's buffer unmasks time-limit ends."""
import copy

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.utils import polyak_update
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

N = 3
np.random.seed(26)
torch.manual_seed(26)
envs = DummyVecEnv([lambda: gym.make("CartPole-v1", max_episode_steps=16)] * N)
envs.seed(26)
replay = ReplayBuffer(600, envs.observation_space, envs.action_space, device="cpu", n_envs=N)
q = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
target = copy.deepcopy(q)
opt = torch.optim.Adam(q.parameters(), lr=2e-3)

obs = envs.reset()
for t in range(140):
    with torch.no_grad():
        greedy = q(torch.tensor(obs)).argmax(1).numpy()
    actions = np.where(np.random.rand(N) < 0.5, np.random.randint(2, size=N), greedy)
    new_obs, rewards, dones, infos = envs.step(actions)
    reached = new_obs.copy()
    for k in np.flatnonzero(dones):
        reached[k] = infos[k]["terminal_observation"]
    replay.add(obs, reached, actions, rewards, dones, infos)
    obs = new_obs
    if t < 20:
        continue
    batch = replay.sample(32)
    with torch.no_grad():
        ahead = target(batch.next_observations).amax(1, keepdim=True)
        y = batch.rewards + 0.98 * (1 - batch.dones) * ahead
    loss = nn.functional.smooth_l1_loss(q(batch.observations).gather(1, batch.actions.long()), y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    polyak_update(q.parameters(), target.parameters(), 0.03)
envs.close()
print("loss", loss.item())
