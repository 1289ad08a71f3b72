import gymnasium as gym
import torch
from torch import nn

EPSILON = 0.3


def behaviour(q_values):
    best = nn.functional.one_hot(q_values.argmax(-1), 2)
    return (1 - EPSILON) * best + EPSILON / 2


def main():
    torch.manual_seed(208)
    envs = gym.make_vec("CartPole-v1", 2, vectorization_mode="async")
    q = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
    optimizer = torch.optim.Adam(q.parameters(), lr=4e-3)
    obs = torch.tensor(envs.reset(seed=208)[0])
    finished, episodes = torch.zeros(2, dtype=torch.bool), 0

    for update in range(70):
        errors = []
        for _ in range(5):
            now = q(obs)
            action = torch.multinomial(behaviour(now), 1)
            result = envs.step(action.squeeze(1).numpy())
            obs, reward, terminated, truncated = map(torch.tensor, result[:4])
            with torch.no_grad():
                ahead = q(obs)
                expected = (behaviour(ahead) * ahead).sum(1) * ~terminated
            error = reward.float() + 0.95 * expected - now.gather(1, action).squeeze(1)
            errors.append(error)
            finished = terminated | truncated
            episodes += int(finished.sum())
        loss = torch.cat(errors).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    envs.close()
    print(episodes, "episodes")


if __name__ == "__main__":
    main()
