import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint


class Speaker(nn.Module):
    def __init__(self, vocab=6, width=20):
        super().__init__()
        self.embed = nn.Embedding(vocab, width)
        self.gru = nn.GRU(width, width, batch_first=True)
        self.head = nn.Linear(width, vocab)

    def backbone(self, ids):
        return self.gru(self.embed(ids))[0]

    def forward(self, ids):
        return self.head(checkpoint(self.backbone, ids, use_reentrant=False))

    @torch.no_grad()
    def complete(self, ids, n):
        for _ in range(n):
            probs = self.head(self.backbone(ids)[:, -1]).softmax(-1)
            ids = torch.hstack([ids, probs.multinomial(1)])
        return ids


def main():
    torch.manual_seed(75)
    model, baseline = Speaker(), 0.4
    opt = torch.optim.RMSprop(model.parameters(), lr=3e-3)
    for _ in range(45):
        ids = model.complete(torch.randint(6, (32, 1)), 4)
        reward = (ids.diff(dim=1) > 0).float().mean(1)
        nll = F.cross_entropy(model(ids[:, :-1]).transpose(1, 2), ids[:, 1:], reduction="none")
        opt.zero_grad()
        (nll.sum(1) * (reward - baseline)).mean().backward()
        opt.step()
        baseline = 0.8 * baseline + 0.2 * reward.mean().item()
    print(baseline)


if __name__ == "__main__":
    main()
