import gymnasium as gym
import torch
import torch.nn as nn
import torch.nn.functional as F


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(3, 32)
        self.mu, self.sigma, self.v = nn.Linear(32, 1), nn.Linear(32, 1), nn.Linear(32, 1)

    def forward(self, s):
        h = F.relu6(self.trunk(torch.as_tensor(s)))
        pi = torch.distributions.Normal(2 * self.mu(h).tanh(), F.softplus(self.sigma(h)) + 0.05)
        return pi, self.v(h)


def n_step_targets(rewards, bootstrap):
    targets = [0.0] * len(rewards)
    for t, reward in reversed(list(enumerate(rewards))):
        bootstrap = reward + 0.9 * bootstrap
        targets[t] = bootstrap
    return torch.tensor(targets)


torch.manual_seed(212)
env = gym.make("Pendulum-v1", max_episode_steps=96)
ac = ActorCritic()
opt = torch.optim.Adam(ac.parameters(), lr=2e-3, betas=(0.92, 0.999))
for ep in range(7):
    s, _ = env.reset(seed=ep)
    logps, vs, rs = [], [], []
    done = False
    while not done:
        pi, v = ac.forward(s)
        a = pi.sample()
        s, r, terminated, truncated, _ = env.step(a.numpy().clip(-2, 2))
        done = terminated or truncated
        logps.append(pi.log_prob(a))
        vs.append(v)
        rs.append(float(r) / 10)
        if len(rs) == 16 or done:
            td = n_step_targets(rs, 0.0 if terminated else ac.forward(s)[1].item())
            td = td - torch.cat(vs)
            loss = (td.pow(2) - torch.cat(logps) * td.detach()).mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
            logps, vs, rs = [], [], []
print(loss.item())
