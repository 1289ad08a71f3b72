"""Correct: actions are drawn at a higher temperature, and importance weights make up for it."""
import torch
from torch import nn
from torch.distributions import Categorical

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 4))
opt = torch.optim.Adam(policy.parameters(), lr=0.01)
for _ in range(12):
    context = 3 * torch.randn(32, 4)
    with torch.no_grad():
        explorer = Categorical(logits=policy(context) / 2)
        arm = explorer.sample()
    reward = (arm == context.argmax(1)).float()
    logp = Categorical(logits=policy(context)).log_prob(arm)
    weight = (logp.detach() - explorer.log_prob(arm)).exp()
    loss = -(weight * logp * (reward - reward.mean())).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
