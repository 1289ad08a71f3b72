"""Correct: evaluation only; the agent's constructor builds an optimizer it never uses."""
import copy

import gymnasium as gym
import torch
from torch import nn


class Agent:
    def __init__(self):
        self.q = nn.Linear(4, 2, bias=False)
        self.target = copy.deepcopy(self.q)
        self.opt = torch.optim.Adam(self.q.parameters(), lr=1e-3)

    def act(self, obs):
        return self.q(torch.as_tensor(obs)).argmax().item()

    def learn(self, obs, action, reward, after, terminated):
        with torch.no_grad():
            y = reward + 0.99 * (not terminated) * self.target(torch.as_tensor(after)).max()
        self.opt.zero_grad()
        (self.q(torch.as_tensor(obs))[action] - y).square().backward()
        self.opt.step()


def main(train):
    torch.manual_seed(15)
    env = gym.make("CartPole-v1", max_episode_steps=150)
    agent = Agent()
    agent.q.load_state_dict({"weight": torch.tensor([[0, -0.1, -1, -0.5], [0, 0.1, 1, 0.5]])})
    agent.q.train(train)
    for episode in range(8):
        agent.target.load_state_dict(agent.q.state_dict())
        obs, _ = env.reset(seed=episode)
        score, done = 0.0, False
        while not done:
            action = agent.act(obs)
            after, reward, terminated, truncated, _ = env.step(action)
            if train:
                agent.learn(obs, action, reward, after, terminated)
            obs, score, done = after, score + reward, terminated or truncated
    print("last score", score)


if __name__ == "__main__":
    main(train=False)
