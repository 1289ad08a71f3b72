"""Correct: autoreset is off, ended envs are reset by mask, and the shared array is copied."""
import gymnasium as gym
import torch
from torch import nn

T, N, GAMMA, LAM = 16, 2, 0.97, 0.65


def make_env():
    return gym.make("CartPole-v1", max_episode_steps=18)


def main():
    torch.manual_seed(24)
    envs = gym.vector.AsyncVectorEnv(
        [make_env] * N,
        copy=False,
        context="fork",
        autoreset_mode=gym.vector.AutoresetMode.DISABLED,
    )
    q = nn.Sequential(nn.Linear(4, 32), nn.LayerNorm(32), nn.ReLU(), nn.Linear(32, 2))
    opt = torch.optim.Adam(q.parameters(), lr=3e-3)
    state = torch.tensor(envs.reset(seed=24)[0])
    for update in range(16):
        rows = []
        with torch.no_grad():
            for _ in range(T):
                explore = torch.rand(N) < max(0.2, 1 - update / 10)
                action = torch.where(explore, torch.randint(2, (N,)), q(state).argmax(1))
                obs, reward, terminated, truncated, _ = envs.step(action.numpy())
                successor, ended = torch.tensor(obs), terminated | truncated
                flags = torch.tensor(terminated), torch.tensor(ended)
                rows.append((state, action, torch.tensor(reward).float(), successor, *flags))
                if ended.any():
                    obs, _ = envs.reset(options={"reset_mask": ended})
                state = torch.tensor(obs)
            s, a, r, s2, terminal, ended = map(torch.stack, zip(*rows))
            ahead = q(s2).amax(-1)
            y = r + GAMMA * ahead * ~terminal
            for t in reversed(range(T - 1)):  # Peng's Q(lambda), as in PQN
                y[t] += GAMMA * LAM * ~ended[t] * (y[t + 1] - ahead[t])
        s, a, y = s.flatten(0, 1), a.reshape(-1, 1), y.reshape(-1, 1)
        for i in torch.randperm(T * N).chunk(2):
            loss = nn.functional.mse_loss(q(s[i]).gather(1, a[i]), y[i])
            opt.zero_grad()
            loss.backward()
            opt.step()
    envs.close()
    print("loss", loss.item())


if __name__ == "__main__":
    main()
