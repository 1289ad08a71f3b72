import gymnasium as gym
import torch
import torch.nn as nn
from torch.distributions import Categorical


def make_actor():
    return nn.Sequential(nn.Linear(4, 20), nn.Tanh(), nn.Linear(20, 2), nn.Softmax(dim=-1))


class Trainer:
    def __init__(self):
        self.policy = make_actor()
        self.policy_old = make_actor()
        self.policy_old.load_state_dict(self.policy.state_dict())
        self.optimizer = torch.optim.Adam(self.policy.parameters(), lr=0.005)
        self.states, self.actions, self.logprobs, self.returns = [], [], [], []

    def select_action(self, state):
        self.states.append(torch.FloatTensor(state))
        with torch.no_grad():
            dist = Categorical(self.policy_old(self.states[-1]))
        self.actions.append(dist.sample())
        self.logprobs.append(dist.log_prob(self.actions[-1]))
        return self.actions[-1].item()

    def end_episode(self, rewards):
        for t in range(len(rewards)):
            self.returns.append(sum(0.99 ** k * r for k, r in enumerate(rewards[t:])))

    def update(self):
        returns = torch.tensor(self.returns)
        advantages = (returns - returns.mean()) / (returns.std() + 1e-7)
        states, actions, old = map(torch.stack, (self.states, self.actions, self.logprobs))
        for _ in range(5):
            ratios = torch.exp(Categorical(self.policy(states)).log_prob(actions) - old)
            surr1, surr2 = ratios * advantages, torch.clamp(ratios, 0.8, 1.2) * advantages
            self.optimizer.zero_grad()
            (-torch.min(surr1, surr2)).mean().backward()
            self.optimizer.step()
        self.policy_old.load_state_dict(self.policy_old.state_dict())
        self.states, self.actions, self.logprobs, self.returns = [], [], [], []


torch.manual_seed(218)
env, trainer = gym.make("CartPole-v1"), Trainer()
for i_episode in range(1, 33):
    state, _ = env.reset(seed=i_episode)
    rewards = []
    for _ in range(500):
        state, reward, terminated, truncated, _ = env.step(trainer.select_action(state))
        rewards.append(reward)
        if terminated or truncated:
            break
    trainer.end_episode(rewards)
    if i_episode % 4 == 0:
        print("average length", len(trainer.returns) / 4)
        trainer.update()
