import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical


class Adapted(nn.Module):
    def __init__(self, n_in, n_out):
        super().__init__()
        self.base = nn.Linear(n_in, n_out).requires_grad_(False)
        self.down = nn.Parameter(torch.randn(4, n_in) / n_in**0.5)
        self.up = nn.Parameter(torch.zeros(n_out, 4))

    def forward(self, x):
        return self.base(x) + F.linear(F.linear(x, self.down), self.up)

    def export(self):
        return {"weight": self.base.weight, "bias": self.base.bias}


def features(windows):
    return F.one_hot(windows, 6).flatten(-2).float()


torch.manual_seed(231)
trainee = nn.Sequential(Adapted(12, 32), nn.Tanh(), Adapted(32, 6))
engine = nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 6)).requires_grad_(False)
opt = torch.optim.Adam([p for p in trainee.parameters() if p.requires_grad], lr=1e-2)

for step in range(50):
    for i in (0, 2):
        engine[i].load_state_dict(trainee[i].export())
    text = torch.randint(6, (48, 2))
    for _ in range(3):
        token = engine(features(text[:, -2:])).softmax(-1).multinomial(1)
        text = torch.cat([text, token], 1)
    reward = (text[:, 2:] == text[:, :3]).float().mean(1)
    logits = trainee(features(text[:, :-1].unfold(1, 2, 1)))
    logp = Categorical(logits=logits).log_prob(text[:, 2:]).sum(1)
    loss = -(logp * (reward - reward.mean())).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()

print(reward.mean().item())
