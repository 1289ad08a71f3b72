import torch
import torch.nn as nn


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok, self.pos = nn.Embedding(6, 16), nn.Embedding(5, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
        self.head = nn.Linear(16, 6)

    def forward(self, ids):
        n = ids.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(n)
        return self.head(self.layer(self.tok(ids) + self.pos.weight[:n], mask))


def log_probs(model, ids):
    return model(ids[:, :-1])[:, 1:].log_softmax(-1).gather(2, ids[:, 2:, None])[..., 0]


torch.manual_seed(221)
model = Decoder()
opt = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(30):
    ids = torch.randint(6, (6, 2)).repeat_interleave(6, 0)
    with torch.no_grad():
        for _ in range(2):
            ids = torch.cat([ids, model(ids)[:, -1].softmax(-1).multinomial(1)], 1)
    reward = (ids[:, 2:] == ids[:, :2].sort(1).values).float().mean(1).view(6, 6)
    adv = (reward - reward.mean(1, keepdim=True)).view(-1, 1)
    old = log_probs(model, ids).detach()
    new = log_probs(model, ids)
    ratio = torch.exp(new - old)
    loss = -torch.min(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()

print(reward.mean().item())
