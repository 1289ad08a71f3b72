import gymnasium as gym
import torch
import torch.nn as nn
from torch.distributions import Categorical


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 32)
        self.pi = nn.Linear(32, 2)
        self.v = nn.Linear(32, 1)

    def forward(self, obs):
        h = torch.tanh(self.body(torch.as_tensor(obs)))
        return Categorical(logits=self.pi(h)), self.v(h)[0]


torch.manual_seed(17)
env = gym.make("CartPole-v1")
model = ActorCritic()
opt = torch.optim.Adam(model.parameters(), lr=2e-3)
obs, _ = env.reset(seed=17)

for step in range(1, 601):
    dist, value = model(obs)
    action = dist.sample()
    obs, reward, terminated, truncated, _ = env.step(action.item())
    with torch.no_grad():
        target = reward + 0.97 * model(obs)[1] * (not terminated)
    td = target - value
    ((td**2 - dist.log_prob(action) * td.detach()) / 4).backward()
    if step % 4 == 0:
        opt.step()
        opt.zero_grad()
    if terminated or truncated:
        obs, _ = env.reset()

print("value", value.item())
