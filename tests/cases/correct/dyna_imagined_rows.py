"""Correct: imagined rows try fresh actions in a learned model, which also predicts their ends."""
import copy

import gymnasium as gym
import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(11)
env = gym.make("CartPole-v1", max_episode_steps=30)
q = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2))
q_target = copy.deepcopy(q)
model = nn.Sequential(nn.Linear(6, 32), nn.Tanh(), nn.Linear(32, 6))
q_opt = torch.optim.Adam(q.parameters(), lr=2e-3)
model_opt = torch.optim.Adam(model.parameters(), lr=1e-2)
real = []


def predict(s, a):
    out = model(torch.cat([s, F.one_hot(a, 2).float()], 1))
    return out[:, 4], s + 0.1 * out[:, :4], out[:, 5]


def draw(count):
    rows = [real[i] for i in torch.randint(len(real), (count,)).tolist()]
    return [torch.stack(column) for column in zip(*rows)]


obs, _ = env.reset(seed=11)
for t in range(360):
    with torch.no_grad():
        action = q(torch.tensor(obs)).argmax().item()
    if t < 200 or torch.rand(()) < 0.2:
        action = torch.randint(2, ()).item()
    nxt, reward, terminated, truncated, _ = env.step(action)
    real.append([torch.tensor(x) for x in (obs, action, reward, nxt, float(terminated))])
    obs = env.reset()[0] if terminated or truncated else nxt
    if t < 80 or t % 3:
        continue
    s, a, r, s2, d = draw(48)
    r_hat, s2_hat, end_logit = predict(s, a)
    model_loss = 100 * F.mse_loss(s2_hat, s2) + F.mse_loss(r_hat, r)
    model_loss = model_loss + F.binary_cross_entropy_with_logits(end_logit, d)
    model_opt.zero_grad()
    model_loss.backward()
    model_opt.step()
    if t < 200:
        continue
    with torch.no_grad():
        starts, tries = draw(16)[0], torch.randint(2, (16,))
        r_hat, s2_hat, end_logit = predict(starts, tries)
        imagined = (starts, tries, r_hat, s2_hat, end_logit.sigmoid())
        s, a, r, s2, d = (torch.cat(pair) for pair in zip(draw(32), imagined))
        y = r + 0.95 * (1 - d) * q_target(s2).amax(1)
    q_loss = F.smooth_l1_loss(q(s).gather(1, a[:, None]).flatten(), y)
    q_opt.zero_grad()
    q_loss.backward()
    q_opt.step()
    if t % 30 == 0:
        q_target.load_state_dict(q.state_dict())
print("model", model_loss.item(), "q", q_loss.item())
