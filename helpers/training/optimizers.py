"""How the lessons change their weights."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


def adam(
    *groups: tuple[nn.Module | Iterable[Tensor], float], momentum: float = 0.9
) -> torch.optim.Adam:
    """Adam over `(network or weights, learning rate)` pairs, fused where the device allows.

    A fused step is several times faster here, but it hides in-place errors (lesson 05), so the
    lessons reproduce their bugs with plain optimizers.
    """
    weights = [list(w.parameters() if isinstance(w, nn.Module) else w) for w, _ in groups]
    return torch.optim.Adam(
        [{"params": params, "lr": rate} for params, (_, rate) in zip(weights, groups)],
        betas=(momentum, 0.999),
        fused=weights[0][0].device.type in ("cpu", "cuda", "mps"),
    )


def decay(optimizer: torch.optim.Optimizer, fraction_done: float) -> None:
    """Lower the first group's learning rate linearly to zero, so that the final weights settle."""
    group = optimizer.param_groups[0]
    group["lr"] = group.setdefault("initial_lr", group["lr"]) * (1 - fraction_done)


@torch.no_grad()
def soft_update(target: nn.Module, online: nn.Module, share: float) -> None:
    """Move each of `target`'s weights the fraction `share` of the way to `online`'s."""
    for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
        slow.lerp_(fast, share)
