"""Correct: one-step actor-critic with two optimizers, updated after every step of the env."""
import gymnasium as gym
import torch
import torch.nn as nn


class Agent:
    def __init__(self):
        self.actor = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid())
        self.critic = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 1))
        self.actor_opt = torch.optim.Adam(self.actor.parameters(), lr=1e-3)
        self.critic_opt = torch.optim.Adam(self.critic.parameters(), lr=5e-3)
        self.log_prob = None

    def act(self, state):
        coin = torch.distributions.Bernoulli(self.actor(torch.FloatTensor(state)))
        action = coin.sample()
        self.log_prob = coin.log_prob(action)
        return int(action.item())

    def learn(self, state, reward, state_, terminal, weight):
        value = self.critic(torch.FloatTensor(state))
        value_ = 0.0 if terminal else self.critic(torch.FloatTensor(state_)).item()
        delta = reward + 0.99 * value_ - value
        self.critic_opt.zero_grad()
        (delta ** 2).backward()
        self.critic_opt.step()
        self.actor_opt.zero_grad()
        (-weight * delta.item() * self.log_prob).backward()
        self.actor_opt.step()


torch.manual_seed(11)
env = gym.make("CartPole-v1", max_episode_steps=20)
agent = Agent()
for game in range(6):
    observation, info = env.reset(seed=game)
    done, weight = False, 1.0
    while not done:
        observation_, reward, terminated, truncated, info = env.step(agent.act(observation))
        agent.learn(observation, reward, observation_, terminated, weight)
        observation, done, weight = observation_, terminated or truncated, weight * 0.99
