import torch
import torch.nn as nn

LETTERS, LENGTH, GROUP, TEMPERATURE = 7, 4, 8, 0.6


class Speller(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(LETTERS, 16)
        self.gru = nn.GRU(16, 24, batch_first=True)
        self.decoder = nn.Linear(24, LETTERS)

    def forward(self, tokens, hidden=None):
        out, hidden = self.gru(self.embedding(tokens), hidden)
        return self.decoder(out), hidden

    @torch.no_grad()
    def complete(self, prompt):
        pieces, hidden = [prompt], None
        for _ in range(LENGTH):
            logits, hidden = self(pieces[-1], hidden)
            pieces.append(torch.multinomial((logits[:, -1] / TEMPERATURE).softmax(-1), 1))
        return torch.cat(pieces, dim=1)

    def score(self, words):
        logits, _ = self(words[:, :-1])
        log_probs = (logits / TEMPERATURE).log_softmax(-1)
        return log_probs.gather(2, words[:, 1:].unsqueeze(2)).squeeze(2)


torch.manual_seed(217)
speller = Speller()
optimizer = torch.optim.Adam(speller.parameters(), lr=8e-3)
for batch in range(25):
    words = speller.complete(torch.arange(LETTERS).repeat_interleave(GROUP)[:, None])
    marks = (words[:, 1:] == words[:, :1]).sum(1).float().view(LETTERS, GROUP)
    spread, centre = torch.std_mean(marks, dim=1, keepdim=True)
    advantages = ((marks - centre) / (spread + 1e-4)).view(-1, 1)
    old = speller.score(words).detach()
    for _ in range(2):
        ratio = (speller.score(words) - old).exp()
        loss = -torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(marks.mean().item())
