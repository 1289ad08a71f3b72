import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


class Features(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)
        self.units = np.array([2.4, 2.0, 0.21, 2.0], np.float32)
        self.out = np.empty(4, np.float32)

    def observation(self, observation):
        np.divide(observation, self.units, out=self.out)
        return self.out


torch.manual_seed(202)
env = Features(gym.make("CartPole-v1"))
net = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 3))
optimizer = torch.optim.Adam(net.parameters(), lr=5e-3)

for game in range(30):
    features, _ = env.reset(seed=game)
    trace = {"x": [], "a": [], "r": []}
    for _ in range(500):
        x = torch.tensor(features)
        with torch.inference_mode():
            a = torch.distributions.Categorical(logits=net(x)[:2]).sample().item()
        features, r, lost, capped, _ = env.step(a)
        for key, item in zip("xar", (x, a, r)):
            trace[key].append(item)
        if lost or capped:
            break

    g = 0.0 if lost else net(torch.tensor(features))[2].item()
    gains = torch.empty(len(trace["r"]))
    for t in range(len(gains))[::-1]:
        gains[t] = g = trace["r"][t] + 0.95 * g
    out = net(torch.stack(trace["x"]))
    surprise = gains - out[:, 2]
    logp = torch.distributions.Categorical(logits=out[:, :2]).log_prob(torch.tensor(trace["a"]))
    loss = 0.1 * surprise.pow(2).mean() - (logp * surprise.detach()).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(len(gains))
