import torch
import torch.nn as nn
from stable_baselines3.common.env_util import make_vec_env
from torch.distributions import Normal

T, N = 12, 4
torch.manual_seed(3)
venv = make_vec_env("Pendulum-v1", n_envs=N, seed=3)
mean = nn.Sequential(nn.Linear(3, 32), nn.Tanh(), nn.Linear(32, 1))
value = nn.Sequential(nn.Linear(3, 32), nn.Tanh(), nn.Linear(32, 1))
log_std = nn.Parameter(torch.full((1,), -0.5))
opt = torch.optim.Adam([log_std, *mean.parameters(), *value.parameters()], lr=2e-3)
obs = torch.tensor(venv.reset())

for update in range(36):
    seen, taken, paid, alive = [], [], [], []
    with torch.no_grad():
        for _ in range(T):
            action = Normal(mean(obs), log_std.exp()).sample()
            nxt, reward, done, infos = venv.step(action.clamp(-2, 2).numpy())
            reward = torch.tensor(reward) / 10
            for i, info in enumerate(infos):
                if info["TimeLimit.truncated"]:
                    reward[i] += 0.9 * value(torch.tensor(info["terminal_observation"]))[0]
            seen.append(obs)
            taken.append(action)
            paid.append(reward)
            alive.append(torch.tensor(~done))
            obs = torch.tensor(nxt)
        returns, g = torch.zeros(T, N), value(obs)[:, 0]
        for t in reversed(range(T)):
            returns[t] = g = paid[t] + 0.9 * alive[t] * g
    states = torch.stack(seen, dim=0).reshape(-1, 3)
    actions, returns = torch.cat(taken), returns.reshape(-1, 1)
    advantage = returns - value(states)
    logp = Normal(mean(states), log_std.exp()).log_prob(actions)
    loss = (0.5 * advantage**2 - logp * advantage.detach()).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()

print(loss.item())
