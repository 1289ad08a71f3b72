import numpy as np
import torch
import torch.nn as nn
from stable_baselines3.common.env_util import make_vec_env

T, ENVS, GAMMA = 20, 4, 0.97
torch.manual_seed(214)
venv = make_vec_env("CartPole-v1", n_envs=ENVS, seed=214)
policy = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
baseline = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 1))
params = [*policy.parameters(), *baseline.parameters()]
optimizer = torch.optim.RMSprop(params, lr=1e-3, eps=1e-5)


def estimate(x):
    return baseline(torch.tensor(x)).detach().numpy()[..., 0]


current = venv.reset()
for update in range(24):
    mb_obs, mb_act = np.zeros((T, ENVS, 4), np.float32), np.zeros((T, ENVS), np.int64)
    mb_rew, mb_done = np.zeros((2, T, ENVS), np.float32)
    for t in range(T):
        mb_obs[t] = current
        with torch.no_grad():
            mb_act[t] = policy(torch.tensor(current)).softmax(1).multinomial(1)[:, 0].numpy()
        current, mb_rew[t], mb_done[t], infos = venv.step(mb_act[t])
        for e in np.flatnonzero(mb_done[t]):
            if infos[e]["TimeLimit.truncated"]:
                mb_rew[t, e] += GAMMA * estimate(infos[e]["terminal_observation"])

    mb_ret, R = np.zeros_like(mb_rew), estimate(current)
    for t in reversed(range(T)):
        R = mb_rew[t] + GAMMA * R * (1 - mb_done[t])
        mb_ret[t] = R

    x = torch.from_numpy(mb_obs).reshape(-1, 4)
    advantage = torch.from_numpy(mb_ret).reshape(-1) - baseline(x).reshape(-1)
    dist = torch.distributions.Categorical(logits=policy(x))
    pg = -(dist.log_prob(torch.from_numpy(mb_act).reshape(-1)) * advantage.detach()).mean()
    optimizer.zero_grad()
    (pg + 0.25 * advantage.square().mean() - 0.01 * dist.entropy().mean()).backward()
    nn.utils.clip_grad_norm_(params, 0.5)
    optimizer.step()
venv.close()
print(mb_done.sum())
