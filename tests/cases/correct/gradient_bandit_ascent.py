"""Correct: a gradient bandit that ascends its objective with maximize=True, with a baseline."""
import gymnasium as gym
import torch


class Slots(gym.Env):
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(5)
    means = [0.2, -0.5, 1.5, 0.4, 0.9]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, arm):
        return 0, float(self.np_random.normal(self.means[arm])), False, False, {}


torch.manual_seed(5)
env = Slots()
env.reset(seed=5)
preferences = torch.zeros(5, requires_grad=True)
opt = torch.optim.SGD([preferences], lr=0.1, maximize=True)
baseline = 0.0
for pull in range(1, 181):
    probs = torch.softmax(preferences, 0)
    arm = torch.multinomial(probs, 1).item()
    _, reward, _, _, _ = env.step(arm)
    objective = (reward - baseline) * torch.log(probs[arm])
    opt.zero_grad()
    objective.backward()
    opt.step()
    baseline += (reward - baseline) / pull
print("favourite arm", preferences.argmax().item())
