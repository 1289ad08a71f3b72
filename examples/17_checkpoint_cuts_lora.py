"""GRPO with LoRA teaches a tiny transformer to add 1 to each of two digits: 39 becomes 40.

It should answer over 95% of the prompts exactly.
As it is, it warns once, its gradient has a healthy norm, and few answers are exact.

Usage: python 17_checkpoint_cuts_lora.py [SEED]
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
LENGTH, WIDTH, GROUP = 2, 32, 8


class LoRA(nn.Module):
    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.base = nn.Linear(inputs, outputs).requires_grad_(False)
        self.A = nn.Parameter(0.1 * torch.randn(inputs, 8))
        self.B = nn.Parameter(torch.zeros(8, outputs))

    def forward(self, x: torch.Tensor):
        return self.base(x) + x @ self.A @ self.B


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding.from_pretrained(0.3 * torch.randn(10, WIDTH))
        self.register_buffer("positions", 0.3 * torch.randn(2 * LENGTH, WIDTH))
        self.qkv, self.out = LoRA(WIDTH, 3 * WIDTH), LoRA(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, 10)

    def attend(self, x: torch.Tensor):
        query, key, value = self.qkv(F.layer_norm(x, [WIDTH])).chunk(3, dim=-1)
        return x + self.out(F.scaled_dot_product_attention(query, key, value, is_causal=True))

    def forward(self, tokens: torch.Tensor):
        x = self.tokens(tokens) + self.positions[: tokens.shape[1]]
        if torch.is_grad_enabled():
            x = checkpoint(self.attend, x, use_reentrant=True)
        else:
            x = self.attend(x)
        return self.head(F.layer_norm(x, [WIDTH]))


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
    return tokens[:, LENGTH:] == (tokens[:, :LENGTH] + 1) % 10


torch.manual_seed(SEED)
model = Model()
optimizer = torch.optim.Adam([w for w in model.parameters() if w.requires_grad], lr=5e-3)

for step in range(1, 401):
    tokens = answer(model, torch.randint(10, (16, LENGTH)).repeat_interleave(GROUP, dim=0))
    reward = are_right(tokens).float().mean(dim=1).view(-1, GROUP)
    advantage = (reward - reward.mean(1, keepdim=True)) / (reward.std(1, keepdim=True) + 1e-4)
    loss = -(log_probs(model, tokens) * advantage.view(-1, 1)).mean()
    optimizer.zero_grad()
    loss.backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: mean reward {reward.mean():.2f}, gradient norm {norm:.2f}")

exact = are_right(answer(model, torch.randint(10, (1000, LENGTH)))).all(dim=1)
print(f"percentage of exact answers: {100 * exact.float().mean():.1f}")
