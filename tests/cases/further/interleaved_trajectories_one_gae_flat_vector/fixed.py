import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from stable_baselines3.common.env_util import make_vec_env
from torch.distributions import Categorical

STEPS, ENVS, GAMMA, LAM = 24, 4, 0.99, 0.95


def accumulate(deltas, dones):
    out, carry = torch.zeros_like(deltas), 0.0
    for t in reversed(range(len(deltas))):
        out[t] = carry = deltas[t] + GAMMA * LAM * (1 - dones[t]) * carry
    return out


torch.manual_seed(29)
venv = make_vec_env("CartPole-v1", n_envs=ENVS, seed=29)
pi = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
vf = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1), nn.Flatten(0))
opt = torch.optim.Adam([*pi.parameters(), *vf.parameters()], lr=1e-3)
obs = torch.tensor(venv.reset())

for iteration in range(14):
    states = torch.zeros(STEPS, ENVS, 4)
    actions, logps, values, deltas, dones = (torch.zeros(STEPS, ENVS) for _ in range(5))
    with torch.no_grad():
        for t in range(STEPS):
            dist = Categorical(logits=pi(obs))
            a = dist.sample()
            states[t], actions[t], logps[t], values[t] = obs, a, dist.log_prob(a), vf(obs)
            nxt, reward, done, infos = venv.step(a.numpy())
            last = np.stack([i.get("terminal_observation", o) for o, i in zip(nxt, infos)])
            going = torch.tensor(~done | [i["TimeLimit.truncated"] for i in infos])
            deltas[t] = torch.tensor(reward) + GAMMA * going * vf(torch.tensor(last)) - values[t]
            obs, dones[t] = torch.tensor(nxt), torch.tensor(done)
    adv = accumulate(deltas, dones).flatten()
    returns, flat = adv + values.flatten(), states.flatten(0, 1)
    adv = (adv - adv.mean()) / (adv.std() + 1e-8)
    for epoch in range(5):
        ratio = (Categorical(logits=pi(flat)).log_prob(actions.flatten()) - logps.flatten()).exp()
        gain = torch.min(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()
        opt.zero_grad()
        (0.5 * F.mse_loss(vf(flat), returns) - gain).backward()
        opt.step()

print("episodes in last rollout", dones.sum().item())
