"""Correct: cached sampling and full scoring share a temperature, and padding is masked out."""
import copy

import torch
from torch import nn
from torch.nn import functional as F

VOCAB, EOS, PROMPT, NEW, GROUP, TEMPERATURE = 8, 0, 2, 6, 6, 0.7
torch.manual_seed(27)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.token, self.place = nn.Embedding(VOCAB, 16), nn.Embedding(PROMPT + NEW, 16)
        self.qkv, self.head = nn.Linear(16, 48), nn.Linear(16, VOCAB)

    def forward(self, ids, cache=None):
        start = 0 if cache is None else cache[0].shape[1]
        x = self.token(ids) + self.place(torch.arange(start, start + ids.shape[1]))
        q, k, v = self.qkv(x).chunk(3, -1)
        if cache is not None:
            k, v = torch.cat([cache[0], k], 1), torch.cat([cache[1], v], 1)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=cache is None)
        return self.head(x.tanh()), (k, v)


def score(model, ids):
    logits = model(ids[:, :-1])[0][:, PROMPT - 1:] / TEMPERATURE
    return logits.log_softmax(-1).gather(-1, ids[:, PROMPT:, None])[..., 0]


@torch.no_grad()
def generate(prompts):
    feed, cache, rows = prompts, None, []
    alive = torch.ones(len(prompts), 1, dtype=torch.bool)
    for _ in range(NEW):
        logits, cache = policy(feed, cache)
        logp = (logits[:, -1] / TEMPERATURE).log_softmax(-1)
        feed = torch.multinomial(logp.exp(), 1).masked_fill(~alive, EOS)
        rows.append((feed, logp.gather(1, feed), alive))
        alive = alive & (feed != EOS)
    return [torch.cat(column, 1) for column in zip(*rows)]


policy = Decoder()
reference = copy.deepcopy(policy).requires_grad_(False)
opt = torch.optim.AdamW(policy.parameters(), lr=5e-3)
for iteration in range(14):
    prompts = torch.randint(1, VOCAB, (4, PROMPT)).repeat_interleave(GROUP, 0)
    tokens, old, mask = generate(prompts)
    ids = torch.cat([prompts, tokens], 1)
    reward = ((tokens == prompts[:, :1]).sum(1) - 0.1 * mask.sum(1)).view(-1, GROUP)
    adv = (reward - reward.mean(1, keepdim=True)) / (reward.std(1, keepdim=True) + 1e-4)
    adv, ref = adv.view(-1, 1), score(reference, ids)
    for epoch in range(3):
        logp = score(policy, ids)
        assert epoch or torch.allclose(logp, old, atol=1e-4)
        ratio, gap = (logp - old).exp(), ref - logp
        gain = torch.min(ratio * adv, ratio.clamp(0.8, 1.28) * adv)
        per_token = 0.04 * (gap.exp() - gap - 1) - gain
        loss = ((per_token * mask).sum(1) / mask.sum(1)).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
print("reward", reward.mean().item())
