"""Correct: self-critical training; samples are drawn and scored at the same temperature."""
import torch
import torch.nn as nn

torch.manual_seed(13)
VOCAB, LENGTH, TEMPERATURE = 8, 5, 0.8


class CharModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, 12)
        self.gru = nn.GRU(12, 16, batch_first=True)
        self.head = nn.Linear(16, VOCAB)

    def forward(self, tokens):
        return self.head(self.gru(self.embed(tokens))[0])


@torch.no_grad()
def generate(tokens, greedy):
    for _ in range(LENGTH):
        logits = model(tokens)[:, -1]
        if greedy:
            new = logits.argmax(1, keepdim=True)
        else:
            new = torch.multinomial((logits / TEMPERATURE).softmax(1), 1)
        tokens = torch.cat([tokens, new], 1)
    return tokens


def counts_upwards(tokens):
    return (tokens[:, 1:] == (tokens[:, :-1] + 1) % VOCAB).float().mean(1)


model = CharModel()
opt = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(25):
    prompt = torch.randint(VOCAB, (24, 1))
    sampled, greedy = generate(prompt, False), generate(prompt, True)
    advantage = counts_upwards(sampled) - counts_upwards(greedy)
    logp = (model(sampled[:, :-1]) / TEMPERATURE).log_softmax(2)
    logp = logp.gather(2, sampled[:, 1:, None]).squeeze(2).sum(1)
    loss = -(advantage * logp).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
