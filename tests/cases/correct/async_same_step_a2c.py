"""Correct: under same-step autoreset, a time-limit end bootstraps from info['final_obs']."""
import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

T, N, GAMMA = 12, 2, 0.97


def make_env():
    return gym.make("CartPole-v1", max_episode_steps=18)


def main():
    torch.manual_seed(23)
    envs = gym.vector.AsyncVectorEnv(
        [make_env] * N, context="fork", autoreset_mode=gym.vector.AutoresetMode.SAME_STEP
    )
    net = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 3))  # two logits, one value
    opt = torch.optim.RMSprop(net.parameters(), lr=2e-3)
    obs, _ = envs.reset(seed=23)
    for update in range(22):
        states, actions = torch.zeros(T, N, 4), torch.zeros(T, N, dtype=torch.long)
        returns, going = torch.zeros(T, N), torch.zeros(T, N)
        with torch.no_grad():
            for t in range(T):
                states[t] = torch.from_numpy(obs)
                actions[t] = Categorical(logits=net(states[t])[:, :2]).sample()
                obs, reward, terminated, truncated, info = envs.step(actions[t].numpy())
                returns[t] = torch.from_numpy(reward)
                going[t] = torch.from_numpy(~(terminated | truncated))
                for k in np.flatnonzero(truncated & ~terminated):
                    returns[t, k] += GAMMA * net(torch.tensor(info["final_obs"][k]))[2]
            tail = net(torch.tensor(obs))[:, 2]
            for t in reversed(range(T)):
                returns[t] += GAMMA * going[t] * tail
                tail = returns[t]
        out = net(states)
        dist, error = Categorical(logits=out[..., :2]), returns - out[..., 2]
        loss = -dist.log_prob(actions) * error.detach() + 0.25 * error**2 - 0.01 * dist.entropy()
        opt.zero_grad()
        loss.mean().backward()
        opt.step()
    envs.close()
    print("loss", loss.mean().item())


if __name__ == "__main__":
    main()
