import gymnasium as gym
import torch
import torch.nn as nn


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2), nn.Softmax(-1))

    def forward(self, x):
        return self.layers(x)

    def act(self, state):
        m = torch.distributions.Categorical(self.forward(torch.from_numpy(state)))
        action = m.sample()
        return action.item(), m.log_prob(m.sample())


def reinforce(policy, env, episodes, gamma=0.99):
    optimizer = torch.optim.Adam(policy.parameters(), lr=1e-2)
    scores = []
    for i in range(episodes):
        saved, rewards = [], []
        state, _ = env.reset(seed=i)
        terminated = truncated = False
        while not (terminated or truncated):
            action, log_prob = policy.act(state)
            state, reward, terminated, truncated, _ = env.step(action)
            saved.append(log_prob)
            rewards.append(reward)
        scores.append(sum(rewards))
        optimizer.zero_grad()
        G, loss = 0.0, 0.0
        for log_prob, reward in zip(saved[::-1], rewards[::-1]):
            G = reward + gamma * G
            loss = loss - log_prob * G
        loss.backward()
        optimizer.step()
    return scores


torch.manual_seed(112)
print(reinforce(Policy(), gym.make("CartPole-v1"), 28))
