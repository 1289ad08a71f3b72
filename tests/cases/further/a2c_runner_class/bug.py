import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical


class Runner:
    def __init__(self, env, actor, critic):
        self.env, self.actor, self.critic = env, actor, critic
        self.obs = torch.tensor(env.reset(seed=101)[0])
        self.episodes = 0

    def run(self, n):
        log_probs, values, targets = [], [], []
        for _ in range(n):
            dist = Categorical(logits=self.actor(self.obs))
            values.append(self.critic(self.obs))
            action = dist.sample()
            log_probs.append(dist.log_prob(action))
            obs, reward, terminated, truncated, _ = self.env.step(action.item())
            obs = torch.tensor(obs)
            with torch.no_grad():
                targets.append(reward + 0.97 * self.critic(obs) * (not terminated))
            if terminated or truncated:
                self.obs = torch.tensor(self.env.reset()[0])
                self.episodes += 1
        return torch.stack(log_probs), torch.cat(values), torch.cat(targets)


def main():
    torch.manual_seed(101)
    actor = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 2))
    critic = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 1))
    optimizer = torch.optim.RMSprop([*actor.parameters(), *critic.parameters()], lr=1e-3)
    runner = Runner(gym.make("CartPole-v1"), actor, critic)
    for _ in range(45):
        log_probs, values, targets = runner.run(16)
        delta = targets - values
        loss = -(log_probs * delta.detach()).mean() + 0.5 * delta.pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print("episodes:", runner.episodes)


if __name__ == "__main__":
    main()
