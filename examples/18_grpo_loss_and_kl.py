"""GRPO teaches a tiny language model to begin its answer with the digit that it was given.

The reward ignores the other two digits, and a KL penalty should keep them as the reference's.
The score is the share of right first digits, minus the KL of the others. It should pass 0.8.
As it is, the first digit is learned, and the others drift far away.

Usage: python 18_grpo_loss_and_kl.py [SEED]
"""

import copy
import sys

import torch
from torch import nn

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
LENGTH, GROUP = 3, 8


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 32)
        self.gru = nn.GRU(32, 32, batch_first=True)
        self.head = nn.Linear(32, 10)

    def forward(self, tokens: torch.Tensor):
        return self.head(self.gru(self.embed(tokens))[0])


@torch.no_grad()
def answer(model: nn.Module, tokens: torch.Tensor) -> torch.Tensor:
    for _ in range(LENGTH):
        token = torch.multinomial(model(tokens)[:, -1].softmax(dim=-1), 1)
        tokens = torch.cat([tokens, token], dim=1)
    return tokens


def log_probs(model: nn.Module, tokens: torch.Tensor) -> torch.Tensor:
    table = model(tokens)[:, -LENGTH - 1 : -1].log_softmax(dim=-1)
    return table.gather(2, tokens[:, -LENGTH:, None]).squeeze(2)


torch.manual_seed(SEED)
model = Model()
reference = copy.deepcopy(model).requires_grad_(False)
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)

for step in range(1, 301):
    optimizer.param_groups[0]["lr"] = 5e-3 * (1 - step / 301)
    tokens = answer(model, torch.randint(10, (32, 1)).repeat_interleave(GROUP, dim=0))
    reward = (tokens[:, 1] == tokens[:, 0]).float().view(-1, GROUP)
    advantage = (reward - reward.mean(1, keepdim=True)) / (reward.std(1, keepdim=True) + 1e-4)
    log_prob = log_probs(model, tokens)
    ratio = (log_prob - log_prob.detach()).exp()
    kl = log_prob - log_probs(reference, tokens)
    loss = (0.2 * kl - ratio * advantage.view(-1, 1)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: loss {loss:.3f}, mean reward {reward.mean():.2f}, KL {kl.mean():.2f}")

with torch.no_grad():
    tokens = answer(model, torch.randint(10, (1000, 1)))
    right = (tokens[:, 1] == tokens[:, 0]).float().mean()
    drift = (log_probs(model, tokens) - log_probs(reference, tokens))[:, 1:].mean()
print(f"right first digits {right:.2f}, minus the others' KL {drift:.2f}: {right - drift:.2f}")
