import torch
from torch import nn
from torch.utils.checkpoint import checkpoint_sequential

VOCAB, WIDTH, K = 8, 24, 6


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(WIDTH, WIDTH).requires_grad_(False)
        self.adapter = nn.Sequential(nn.Linear(WIDTH, 4), nn.GELU(), nn.Linear(4, WIDTH))

    def forward(self, h):
        h = h + torch.tanh(self.base(h))
        return h + self.adapter(h)


class Bigram(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, WIDTH).requires_grad_(False)
        self.stack = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCAB))

    def forward(self, tokens):
        h = self.embed(tokens)
        if not self.training:
            return self.stack(h)
        return checkpoint_sequential(self.stack, 2, h, use_reentrant=False)


torch.manual_seed(122)
lm = Bigram()
optimizer = torch.optim.AdamW(filter(lambda p: p.requires_grad, lm.parameters()), lr=5e-3)
for step in range(40):
    lm.eval()
    text = torch.randint(VOCAB, (8, 1)).repeat_interleave(K, dim=0)
    with torch.no_grad():
        for _ in range(4):
            text = torch.hstack([text, lm(text)[:, -1].softmax(-1).multinomial(1)])
    score = (text[:, 1:] == (text[:, :-1] + 1) % VOCAB).float().mean(1).view(-1, K)
    others = (score.sum(1, keepdim=True) - score) / (K - 1)
    lm.train()
    logp = torch.distributions.Categorical(logits=lm(text[:, :-1])).log_prob(text[:, 1:])
    loss = -(logp.sum(1) * (score - others).flatten()).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("score", score.mean().item())
