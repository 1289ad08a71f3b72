"""Correct: the log-ratio is a detached reward penalty, and the loss scores whole sequences."""
import copy

import torch
from torch import nn

VOCAB, BOS, LENGTH, K, BETA = 7, 0, 5, 4, 0.1
torch.manual_seed(28)


class Writer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.rnn = nn.Embedding(VOCAB, 12), nn.LSTM(12, 16, batch_first=True)
        self.head = nn.Linear(16, VOCAB)

    def forward(self, ids, state=None):
        out, state = self.rnn(self.embed(ids), state)
        return self.head(out), state


def shaped(logits):
    """Temperature and a ban on BOS, used for drawing and for scoring alike."""
    return (logits / 1.3).masked_fill(torch.arange(VOCAB) == BOS, -torch.inf)


def sequence_logp(model, ids):
    logits = shaped(model(ids[:, :-1])[0][:, 1:])
    nll = nn.functional.cross_entropy(logits.transpose(1, 2), ids[:, 2:], reduction="none")
    return -nll.sum(1)


policy = Writer()
reference = copy.deepcopy(policy).eval()
opt = torch.optim.Adam(policy.parameters(), lr=1e-2)
for update in range(25):
    topic = torch.randint(1, VOCAB, (6, 1)).repeat(K, 1)
    ids = torch.cat([torch.full_like(topic, BOS), topic], 1)
    with torch.no_grad():
        feed, state = ids, None
        for _ in range(LENGTH):
            logits, state = policy(feed, state)
            feed = torch.multinomial(shaped(logits[:, -1]).softmax(-1), 1)
            ids = torch.cat([ids, feed], 1)
        rises = (ids[:, 2:] > ids[:, 1:-1]).float().sum(1)
        log_ratio = sequence_logp(policy, ids) - sequence_logp(reference, ids)
        reward = (rises - BETA * log_ratio).view(K, -1)
        advantage = (reward - (reward.sum(0) - reward) / (K - 1)).flatten()
    opt.zero_grad()
    for part in torch.arange(len(ids)).chunk(3):
        loss = -(advantage[part] * sequence_logp(policy, ids[part])).sum() / len(ids)
        loss.backward()
    nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
    opt.step()
print("rises", rises.mean().item(), "KL", log_ratio.mean().item())
