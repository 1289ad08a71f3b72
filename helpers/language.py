"""A tiny language model, its adapters, and a task whose completions can be checked."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Categorical

from helpers.envs.base import Device

__all__ = ["LanguageModel", "LoRA", "ReverseDigits", "add_adapters", "exact_answers", "generate"]

TOKENS = "0123456789>"
DIGITS = 3  # in a prompt, and in a completion
Model = Callable[[Tensor], Tensor]


class ReverseDigits:
    """The prompt `472>` asks for `274`. One prompt in five is held out from training."""

    def __init__(self, device: Device = "cpu") -> None:
        digits = torch.cartesian_prod(*[torch.arange(10)] * DIGITS)
        order = torch.randperm(len(digits), generator=torch.Generator().manual_seed(0))
        prompts = F.pad(digits[order], (0, 1), value=TOKENS.index(">")).to(device)
        self.held_out, self.for_training = prompts.tensor_split([len(prompts) // 5])

    def prompts(self, count: int) -> Tensor:
        """Training prompts, as `[count, 4]` tokens."""
        rows = torch.randint(len(self.for_training), (count,), device=self.held_out.device)
        return self.for_training[rows]

    @staticmethod
    def reward(tokens: Tensor) -> Tensor:
        """For each prompt and completion, the fraction of the digits that are right."""
        return (tokens[:, -DIGITS:] == tokens[:, :DIGITS].flip(1)).float().mean(dim=1)

    @staticmethod
    def text(tokens: Tensor) -> str:
        return "".join(TOKENS[token] for token in tokens.tolist())


class Embedding(nn.Module):
    """A vector for each token, plus one for its position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.3 * torch.randn(len(TOKENS), width))
        self.positions = nn.Parameter(0.3 * torch.randn(2 * DIGITS + 1, width))

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.tokens) + self.positions[: tokens.shape[1]]


class Block(nn.Module):
    """Attention to the earlier positions, with two heads, and then an MLP."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.norm = nn.LayerNorm(width, elementwise_affine=False)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return self.norm(x + self.down(self.up(self.norm(x)).relu()))


class LanguageModel(nn.Module):
    """A transformer of one block. Its logits at each position are for the *next* token."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.embed, self.block = Embedding(width), Block(width)
        self.head = nn.Linear(width, len(TOKENS))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.block(self.embed(tokens)))


class LoRA(nn.Module):
    """A frozen linear layer, and a small trainable change `B @ A` to it that starts at zero."""

    def __init__(self, base: nn.Linear, rank: int = 8) -> None:
        super().__init__()
        self.weight, self.bias = base.requires_grad_(False).weight, base.bias
        self.A = nn.Parameter(0.1 * torch.randn(rank, base.in_features).to(base.weight))
        self.B = nn.Parameter(base.weight.new_zeros(base.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias) + F.linear(F.linear(x, self.A), self.B)


def add_adapters(module: nn.Module, rank: int = 8) -> None:
    """Replace each linear layer inside `module` by a `LoRA` of it."""
    for name, child in list(module.named_children()):
        if isinstance(child, nn.Linear):
            setattr(module, name, LoRA(child, rank))
        else:
            add_adapters(child, rank)


@torch.no_grad()
def generate(model: Model, prompts: Tensor, greedy: bool = False) -> Tensor:
    """The prompts with their completions, which are sampled one token at a time."""
    tokens = prompts
    for _ in range(DIGITS):
        logits = model(tokens)[:, -1]
        token = logits.argmax(dim=-1) if greedy else Categorical(logits=logits).sample()
        tokens = torch.cat([tokens, token.unsqueeze(1)], dim=1)
    return tokens


def exact_answers(model: Model, device: Device = "cpu", greedy: bool = False) -> Tensor:
    """The percentage of the held-out prompts whose completion is right in every digit."""
    task = ReverseDigits(device)
    return 100 * (task.reward(generate(model, task.held_out, greedy)) == 1).float().mean()
