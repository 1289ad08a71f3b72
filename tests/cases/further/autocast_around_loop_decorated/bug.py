import torch
import torch.nn as nn
from torch.distributions import Categorical

VOCAB, LENGTH = 8, 3


class Writer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, 16)
        self.mix = nn.Linear(32, 16)
        self.head = nn.Linear(16, VOCAB)

    def forward(self, token):
        h, tokens, logps = torch.zeros(len(token), 16), [], []
        for _ in range(LENGTH):
            h = self.mix(torch.cat([self.embed(token), h.float()], 1)).tanh()
            dist = Categorical(logits=self.head(h).float())
            token = dist.sample()
            tokens.append(token)
            logps.append(dist.log_prob(token))
        return torch.stack(tokens, 1), torch.stack(logps, 1)


def objective(model):
    start = torch.randint(VOCAB, (48, 1))
    tokens, logps = model(start[:, 0])
    reward = (tokens == (start + torch.arange(1, LENGTH + 1)) % VOCAB).float().mean(1)
    return -((reward - reward.mean()) * logps.sum(1)).mean(), reward.mean().item()


@torch.autocast("cpu", dtype=torch.bfloat16)
def train(model, steps):
    opt = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(steps):
        loss, score = objective(model)
        opt.zero_grad()
        loss.backward()
        opt.step()
    return score


torch.manual_seed(181)
print(train(Writer(), 50))
