import gymnasium as gym
import numpy as np
import torch as T
import torch.nn as nn

HORIZON = 500


class PGAgent:
    def __init__(self, n_inputs):
        self.policy = nn.Sequential(nn.Linear(n_inputs, 20), nn.ReLU(), nn.Linear(20, 1))
        self.optimizer = T.optim.Adam(self.policy.parameters(), lr=0.01)
        self.state_memory = np.full((HORIZON, n_inputs), 0.0)
        self.action_memory = np.zeros(HORIZON)
        self.reward_memory = np.zeros(HORIZON)
        self.n = 0

    def choose_action(self, observation):
        return int(T.bernoulli(T.sigmoid(self.policy(T.tensor(observation)))).item())

    def remember(self, observation, action, reward):
        self.state_memory[self.n] = observation
        self.action_memory[self.n], self.reward_memory[self.n] = action, reward
        self.n += 1

    def learn(self):
        n, self.n = self.n, 0
        G = T.Tensor([self.reward_memory[t:n] @ 0.99 ** np.arange(n - t) for t in range(n)])
        states = T.tensor(self.state_memory[:n], dtype=T.float)
        coin = T.distributions.Bernoulli(logits=self.policy(states).view(-1))
        log_probs = coin.log_prob(T.tensor(self.action_memory[:n], dtype=T.float))
        loss = T.mean(-log_probs * (G - G.mean()) / (G.std() + 1e-8))
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


if __name__ == "__main__":
    T.manual_seed(203)
    env = gym.make("CartPole-v1")
    agent = PGAgent(4)
    for i in range(35):
        observation, info = env.reset(seed=i)
        done = truncated = False
        while not done and not truncated:
            action = agent.choose_action(observation)
            observation_, reward, done, truncated, info = env.step(action)
            agent.remember(observation, action, reward)
            observation = observation_
        print("episode", i, "score", agent.n)
        agent.learn()
