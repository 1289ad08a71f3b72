"""Correct: DPO; the frozen reference writes the pairs, and log-ratios enter a logistic loss."""
import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(30)
VOCAB, BETA = 8, 0.2
policy = nn.Sequential(nn.Embedding(VOCAB, 16), nn.GELU(), nn.Linear(16, VOCAB))
reference = copy.deepcopy(policy).eval().requires_grad_(False)
opt = torch.optim.AdamW(policy.parameters(), lr=5e-3)
warmup = torch.optim.lr_scheduler.LambdaLR(opt, lambda step: min(1.0, step / 4))


def complete(tokens):
    for _ in range(5):
        probs = reference(tokens[:, -1]).softmax(1)
        tokens = torch.cat([tokens, torch.multinomial(probs, 1)], 1)
    return tokens


def log_likelihood(model, tokens):
    logits = model(tokens[:, :-1]).transpose(1, 2)
    return -F.cross_entropy(logits, tokens[:, 1:], reduction="none").sum(1)


for round_ in range(8):
    prompts = torch.randint(VOCAB, (64, 1))
    first, second = complete(prompts), complete(prompts)
    lead = (first[:, 1:] % 2).sum(1) - (second[:, 1:] % 2).sum(1)
    chosen = torch.where(lead[:, None] > 0, first, second)[lead != 0]
    rejected = torch.where(lead[:, None] > 0, second, first)[lead != 0]
    for good, bad in zip(chosen.chunk(4), rejected.chunk(4)):
        good_ratio = log_likelihood(policy, good) - log_likelihood(reference, good)
        bad_ratio = log_likelihood(policy, bad) - log_likelihood(reference, bad)
        loss = -F.logsigmoid(BETA * (good_ratio - bad_ratio)).mean()
        opt.zero_grad()
        loss.backward()
        opt.step()
        warmup.step()
print("final loss", round(loss.item(), 3))
