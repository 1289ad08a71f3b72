import copy

import torch
import torch.nn as nn
from torch.distributions import Categorical


class CharRNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(8, 16)
        self.lstm = nn.LSTM(16, 16, batch_first=True)
        self.out = nn.Linear(16, 8)

    def forward(self, ids):
        return self.out(self.lstm(self.embed(ids))[0])

    def score(self, ids):
        return Categorical(logits=self(ids[:, :-1])).log_prob(ids[:, 1:]).sum(1)


K, BETA = 4, 0.1
torch.manual_seed(201)
policy = CharRNN()
sft = copy.deepcopy(policy).eval()
opt = torch.optim.Adam(policy.parameters(), lr=1e-2)

for step in range(40):
    ids = torch.randint(8, (8, 1)).repeat(K, 1)
    with torch.no_grad():
        for _ in range(4):
            ids = torch.cat([ids, policy(ids)[:, -1].softmax(-1).multinomial(1)], 1)
        sft_logp = sft.score(ids)
    logp = policy.score(ids)
    kl = logp - sft_logp
    reward = (ids[:, 1:] % 2 == ids[:, :1] % 2).float().mean(1)
    reward = reward.view(K, -1)
    adv = (reward - (reward.sum(0) - reward) / (K - 1)).flatten()
    loss = -(adv * logp).mean() + BETA * kl.mean()
    opt.zero_grad()
    loss.backward()
    opt.step()

print("kl", kl.mean().item())
