import copy

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


class Replay:
    def __init__(self, capacity, **widths):
        self.data = {k: np.zeros((capacity, w), np.float32) for k, w in widths.items()}
        self.capacity, self.total = capacity, 0

    def put(self, **step):
        for k, v in step.items():
            self.data[k][self.total % self.capacity] = v
        self.total += 1

    def indices(self, n):
        return np.random.choice(min(self.total, self.capacity), n)

    def get(self, n):
        return {k: torch.tensor(v[self.indices(n)]) for k, v in self.data.items()}


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.from_obs, self.from_act = nn.Linear(2, 24), nn.Linear(1, 24)
        self.out = nn.Linear(24, 1)

    def forward(self, obs, act):
        return self.out(torch.relu(self.from_obs(obs) + self.from_act(act)))


np.random.seed(209)
torch.manual_seed(209)
env = gym.make("MountainCarContinuous-v0", max_episode_steps=90)
actor, critic = nn.Sequential(nn.Linear(2, 24), nn.ReLU(), nn.Linear(24, 1), nn.Tanh()), Critic()
slow_actor, slow_critic = copy.deepcopy((actor, critic))
optimizers = [torch.optim.Adam(m.parameters(), lr=1e-3) for m in (actor, critic)]
replay = Replay(300, obs=2, act=1, rew=1, nxt=2, end=1)

obs, _ = env.reset(seed=209)
for t in range(420):
    act = np.clip(actor(torch.tensor(obs)).detach().numpy() + np.random.normal(0, 0.4), -1, 1)
    nxt, rew, end, cut, _ = env.step(act)
    replay.put(obs=obs, act=act, rew=rew, nxt=nxt, end=end)
    obs = env.reset()[0] if end or cut else nxt
    if t < 80 or t % 4:
        continue
    b = replay.get(32)
    y = b["rew"] + 0.99 * (1 - b["end"]) * slow_critic(b["nxt"], slow_actor(b["nxt"])).detach()
    optimizers[1].zero_grad()
    nn.functional.mse_loss(critic(b["obs"], b["act"]), y).backward()
    optimizers[1].step()
    optimizers[0].zero_grad()
    (-critic(b["obs"], actor(b["obs"])).mean()).backward()
    optimizers[0].step()
    for slow, fast in ((slow_actor, actor), (slow_critic, critic)):
        old = slow.state_dict()
        slow.load_state_dict({k: 0.95 * old[k] + 0.05 * v for k, v in fast.state_dict().items()})
print(y.mean().item())
