import copy

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from torch.distributions import Categorical


class SoftQ:
    def __init__(self, alpha=0.1, gamma=0.97):
        self.net = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, 3))
        self.old = copy.deepcopy(self.net).requires_grad_(False)
        self.opt = torch.optim.Adam(self.net.parameters(), lr=1e-3)
        self.alpha, self.gamma = alpha, gamma

    @torch.no_grad()
    def act(self, obs):
        return Categorical(logits=self.net(torch.tensor(obs)) / self.alpha).sample().numpy()

    def state_value(self, obs):
        q = self.old(obs)
        pi = Categorical(logits=q / self.alpha)
        weighted = pi.probs * (q - self.alpha * pi.logits)
        return torch.mean(weighted, dim=-1, keepdim=True)

    def learn(self, batch):
        future = self.state_value(batch.next_observations)
        y = batch.rewards + self.gamma * (1 - batch.dones) * future
        loss = F.mse_loss(self.net(batch.observations).gather(1, batch.actions.long()), y)
        self.opt.zero_grad()
        loss.backward()
        self.opt.step()


np.random.seed(4)
torch.manual_seed(4)
venv = make_vec_env("Acrobot-v1", n_envs=2, seed=4)
buffer = ReplayBuffer(1000, venv.observation_space, venv.action_space, "cpu", n_envs=2)
agent, obs = SoftQ(), venv.reset()

for t in range(200):
    actions = agent.act(obs)
    nxt, rewards, dones, infos = venv.step(actions)
    landed = np.stack([info.get("terminal_observation", o) for o, info in zip(nxt, infos)])
    buffer.add(obs, landed, actions, rewards, dones, infos)
    obs = nxt
    if t >= 30:
        agent.learn(buffer.sample(32))
    if t % 20 == 0:
        agent.old.load_state_dict(agent.net.state_dict())

print(agent.net(torch.tensor(obs)).tolist())
