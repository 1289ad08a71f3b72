import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


class ConvLM(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(5, 12)
        self.conv = nn.Conv1d(12, 24, 3)
        self.readout = nn.Linear(24, 5)

    def forward(self, tokens):
        x = F.pad(self.table(torch.tensor(tokens)).T, (2, 0))
        return self.readout(self.conv(x).relu().T).log_softmax(-1)


def write(model, rng):
    tokens = rng.integers(5, size=2).tolist()
    while len(tokens) < 5:
        with torch.no_grad():
            p = model.forward(tokens)[-1].double().softmax(0).numpy()
        tokens.append(int(rng.choice(5, p=p)))
    return tokens


def completion_logp(model, tokens):
    table = model.forward(tokens)
    return sum(table[t - 1, tokens[t]] for t in range(2, len(tokens)))


rng = np.random.default_rng(95)
torch.manual_seed(95)
lm = ConvLM()
opt = torch.optim.Adam(lm.parameters(), lr=5e-3)

for step in range(35):
    drafts = [write(lm, rng) for _ in range(8)]
    marks = np.array([np.mean(np.diff(d[1:]) % 5 == 1) for d in drafts])
    opt.zero_grad()
    for draft, edge in zip(drafts, marks - marks.mean()):
        (-float(edge) / 8 * completion_logp(lm, draft)).backward()
    opt.step()

print(marks.mean())
