import contextlib

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 16)
        self.rnn = nn.RNN(16, 16, batch_first=True)
        self.head = nn.Linear(16, 7)

    def forward(self, ids, delta=0.0):
        return F.linear(self.rnn(self.embed(ids))[0], self.head.weight + delta, self.head.bias)


@contextlib.contextmanager
def merged(model, delta):
    original = model.head.weight.clone()
    model.head.weight.add_(delta)
    yield model
    model.head.weight.copy_(original)


@torch.no_grad()
def push(model, delta, generator):
    with merged(model, delta) as full:
        payload = [p.detach().clone() for p in full.parameters()]
    for p, new in zip(generator.parameters(), payload):
        p.copy_(new)


torch.manual_seed(115)
base, generator = Model().requires_grad_(False), Model().requires_grad_(False)
left, right = nn.Parameter(torch.zeros(7, 3)), nn.Parameter(0.3 * torch.randn(3, 16))
opt = torch.optim.AdamW([left, right], lr=2e-2)

for step in range(45):
    push(base, left @ right, generator)
    ids = torch.randint(7, (5, 1)).repeat_interleave(8, 0)
    for _ in range(3):
        ids = torch.hstack([ids, Categorical(logits=generator(ids)[:, -1:]).sample()])
    reward = (ids[:, 1:] == 6 - ids[:, :-1]).float().sum(1).view(5, 8)
    adv = (reward - reward.mean(1, keepdim=True)) / (reward.std(1, keepdim=True) + 1e-4)
    nll = F.cross_entropy(base(ids[:, :-1], left @ right).mT, ids[:, 1:], reduction="none")
    opt.zero_grad()
    (nll * adv.view(-1, 1)).mean().backward()
    opt.step()

print(reward.mean().item())
