"""GRPO teaches a tiny language model to count on from a digit: after 8 come 9, 0 and 1.

A second copy, the sampler, writes the answers. Over 95% of them should end up exact.
As it is, no error is raised, and the reward stays at chance.

Usage: python 19_stale_sampler.py [SEED]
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


def are_right(tokens: torch.Tensor) -> torch.Tensor:
    return tokens[:, 1:] == (tokens[:, :1] + torch.arange(1, LENGTH + 1)) % 10


def export(model: nn.Module) -> dict[str, torch.Tensor]:
    """The weights, in a form that could be sent to another process."""
    return copy.deepcopy(model.state_dict())


torch.manual_seed(SEED)
model, sampler = Model(), Model()
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
weights = export(model)

for step in range(1, 301):
    sampler.load_state_dict(weights)
    tokens = answer(sampler, torch.randint(10, (16, 1)).repeat_interleave(GROUP, dim=0))
    reward = are_right(tokens).float().mean(dim=1).view(-1, GROUP)
    advantage = (reward - reward.mean(1, keepdim=True)) / (reward.std(1, keepdim=True) + 1e-4)
    loss = -(log_probs(model, tokens) * advantage.view(-1, 1)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: mean reward {reward.mean():.2f}")

exact = are_right(answer(sampler, torch.randint(10, (1000, 1)))).all(dim=1)
print(f"percentage of the sampler's answers that are exact: {100 * exact.float().mean():.1f}")
