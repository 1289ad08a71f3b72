"""Correct: visitors are independent of the advert shown, so only the next click is predicted."""
import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F


class Adverts(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (4,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def arrive(self):
        self.visitor = self.np_random.uniform(-1, 1, 4).astype(np.float32)
        return self.visitor.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.arrive(), {}

    def step(self, advert):
        chance = 1 / (1 + np.exp(-4 * self.visitor[advert]))
        click = float(self.np_random.random() < chance)
        return self.arrive(), click, False, False, {}


torch.manual_seed(6)
rng = np.random.default_rng(6)
env = gym.wrappers.TimeLimit(Adverts(), 25)
net = torch.nn.Linear(4, 3)
opt = torch.optim.RMSprop(net.parameters(), lr=0.02)
contexts, shown, clicks = [], [], []
for day in range(12):
    x, _ = env.reset(seed=day)
    closed = False
    while not closed:
        contexts.append(torch.from_numpy(x))
        best = net(contexts[-1]).argmax().item()
        advert = int(rng.integers(3)) if rng.random() < 0.2 else best
        x, click, _, closed, _ = env.step(advert)
        shown.append(advert)
        clicks.append(click)
    data = torch.utils.data.TensorDataset(
        torch.stack(contexts), torch.tensor(shown), torch.tensor(clicks))
    for xb, ab, yb in torch.utils.data.DataLoader(data, batch_size=32, shuffle=True):
        logit = (net(xb) * F.one_hot(ab, 3)).sum(1)
        opt.zero_grad()
        F.binary_cross_entropy_with_logits(logit, yb).backward()
        opt.step()
