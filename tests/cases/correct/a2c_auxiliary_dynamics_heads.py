"""Correct: A2C with side losses for next state, reward and action, which need no terminal mask."""
import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical

torch.manual_seed(26)
env = gym.make("CartPole-v1", max_episode_steps=30)
body = nn.Sequential(nn.Linear(4, 24), nn.Tanh())
pi, value = nn.Linear(24, 2), nn.Linear(24, 1)
dynamics, inverse = nn.Linear(26, 5), nn.Linear(48, 2)
opt = torch.optim.RMSprop(nn.ModuleList([body, pi, value, dynamics, inverse]).parameters(), 1e-3)

obs, _ = env.reset(seed=26)
for update in range(45):
    states, actions, rewards = [obs], [], []
    for _ in range(10):
        with torch.no_grad():
            action = Categorical(logits=pi(body(torch.tensor(obs)))).sample().item()
        obs, reward, terminated, truncated, _ = env.step(action)
        states.append(obs)
        actions.append(action)
        rewards.append(reward)
        if terminated or truncated:
            obs, _ = env.reset()
            break
    s, a = torch.tensor(np.array(states)), torch.tensor(actions)
    h = body(s)
    v = value(h).squeeze(1)
    running, returns = 0.0 if terminated else v[-1].item(), []
    for reward in reversed(rewards):
        running = reward + 0.95 * running
        returns.insert(0, running)
    advantage = torch.tensor(returns) - v[:-1]
    loss = -(Categorical(logits=pi(h[:-1])).log_prob(a) * advantage.detach()).mean()
    loss = loss + 0.5 * advantage.square().mean()
    guess = dynamics(torch.cat([h[:-1], F.one_hot(a, 2).float()], 1))
    loss = loss + F.mse_loss(s[:-1] + guess[:, :4], s[1:])
    loss = loss + 0.1 * F.mse_loss(guess[:, 4], torch.tensor(rewards))
    loss = loss + 0.1 * F.cross_entropy(inverse(torch.cat([h[:-1], h[1:]], 1)), a)
    opt.zero_grad()
    loss.backward()
    opt.step()
