"""Correct: next-step autoreset rows pass through the network but have no weight in the loss."""
import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Normal

T, N, GAMMA = 20, 2, 0.9


def make_env():
    return gym.make("Pendulum-v1", max_episode_steps=13)


def main():
    torch.manual_seed(25)
    envs = gym.vector.AsyncVectorEnv(
        [make_env] * N, context="fork", autoreset_mode=gym.vector.AutoresetMode.NEXT_STEP
    )
    mean = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 1))
    critic = nn.Sequential(nn.Linear(3, 24), nn.Tanh(), nn.Linear(24, 1))
    log_std = nn.Parameter(torch.full((1,), 0.4))
    opt = torch.optim.Adam([log_std, *mean.parameters(), *critic.parameters()], lr=3e-3)
    state = torch.tensor(envs.reset(seed=25)[0])
    resetting = torch.zeros(N, dtype=torch.bool)
    for update in range(14):
        states, rows = [state], []
        for _ in range(T):
            with torch.no_grad():
                draw = Normal(mean(state), log_std.exp()).sample()
            # The env gets a clipped torque; the unclipped draw is the one that is scored.
            obs, reward, terminated, truncated, _ = envs.step(draw.clamp(-2, 2).numpy())
            rows.append((draw, torch.tensor(reward).float(), torch.tensor(terminated), ~resetting))
            state, resetting = torch.tensor(obs), torch.tensor(terminated | truncated)
            states.append(state)
        s = torch.stack(states)
        a, r, terminal, real = map(torch.stack, zip(*rows))
        v = critic(s)[..., 0]
        td = r / 8 + GAMMA * ~terminal * v[1:].detach() - v[:-1]
        logp = Normal(mean(s[:-1]), log_std.exp()).log_prob(a).sum(-1)
        loss = ((0.5 * td.square() - logp * td.detach()) * real).sum() / real.sum()
        opt.zero_grad()
        loss.backward()
        opt.step()
    envs.close()
    print("loss", loss.item())


if __name__ == "__main__":
    main()
