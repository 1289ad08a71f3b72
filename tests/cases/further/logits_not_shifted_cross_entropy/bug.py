import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.distributions import Categorical


class TinyLM(nn.Module):
    def __init__(self, vocab):
        super().__init__()
        self.embed = nn.Embedding(vocab, 20)
        self.rnn = nn.GRU(20, 20, batch_first=True)
        self.proj = nn.Linear(20, vocab)

    def forward(self, ids, state=None):
        h, state = self.rnn(self.embed(ids), state)
        return self.proj(h), state


@torch.no_grad()
def sample(model, prompt, n):
    pieces, state = [prompt], None
    for _ in range(n):
        logits, state = model(pieces[-1], state)
        pieces.append(Categorical(logits=logits[:, -1:]).sample())
    return torch.cat(pieces, 1)


torch.manual_seed(211)
model = TinyLM(7)
opt = torch.optim.AdamW(model.parameters(), lr=5e-3)

for step in range(45):
    ids = sample(model, torch.randint(7, (40, 2)), 3)
    reward = (ids[:, 2:] == ids[:, :1]).float().mean(1)
    labels = ids.clone()
    labels[:, :2] = -100
    logits, _ = model(ids)
    nll = F.cross_entropy(logits.mT, labels, reduction="none")
    loss = (nll.sum(1) * (reward - reward.mean())).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()

print(reward.mean().item())
