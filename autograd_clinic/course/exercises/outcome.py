"""Runs an update a few times on a tiny agent, and measures what it does to each network."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook

from helpers.training.runs import Agent, Case, Update, flat, weights_by_part

# Several, so that a gradient which is never cleared shows, and looks like no other mistake.
UPDATES = 3
TOLERANCE = 1e-3
ROUNDING = 1e-6


@dataclass
class Outcome:
    changes: dict[str, Tensor] = field(default_factory=dict)
    first_gradients: dict[str, Tensor] = field(default_factory=dict)  # as a step found them
    with_gradient: set[str] = field(default_factory=set)  # at any time, though it was cleared
    frozen: set[str] = field(default_factory=set)
    replaced: list[str] = field(default_factory=list)
    steps: int = 0  # in the first update
    has_own_optimizer: bool = False
    shares_memory: bool = False

    @property
    def moved(self) -> set[str]:
        return {part for part, change in self.changes.items() if change.any()}

    @property
    def unused_gradients(self) -> set[str]:
        """The networks that get a gradient and do not change."""
        return self.with_gradient - self.moved

    def parts_with_other_change(self, other: "Outcome") -> list[str]:
        return [
            part
            for part, change in other.changes.items()
            if not (self.changes[part] - change).norm() <= TOLERANCE * change.norm() + ROUNDING
        ]

    def parts_with_other_gradient(
        self, other: "Outcome", tolerance: float = TOLERANCE
    ) -> list[str]:
        """Return the networks whose first gradient points another way."""

        def direction(outcome: Outcome, part: str) -> Tensor:
            gradient = outcome.first_gradients.get(part, torch.zeros(()))
            return gradient / gradient.norm() if gradient.norm() > ROUNDING else 0 * gradient

        gaps = {part: direction(self, part) - direction(other, part) for part in other.changes}
        return [part for part, gap in gaps.items() if not gap.norm() <= tolerance]


def seeded(case: Case) -> tuple[Agent, Any]:
    torch.default_generator.manual_seed(0)
    return case()


def outcome_of(update: Update, case: Case, refresh: Update | None = None) -> Outcome:
    """Run `update` on a fresh `case()`. `refresh` makes the batch on-policy before each run."""
    outcome = Outcome()

    def note_gradient(part: str, _: Tensor) -> None:
        outcome.with_gradient.add(part)

    def before_a_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if turn == 0:
            outcome.steps += 1
        outcome.has_own_optimizer |= not any(optimizer is part for part in given)
        held = {weight for group in optimizer.param_groups for weight in group["params"]}
        for part, weights in parts.items():
            if any(weight in held and weight.grad is not None for weight in weights):
                gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
                outcome.first_gradients.setdefault(part, flat(gradients))

    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        agent, batch = seeded(case)
        parts, given = weights_by_part(agent), list(vars(agent).values())
        before = {part: flat(weights) for part, weights in parts.items()}
        for part, weights in parts.items():
            for weight in (weight for weight in weights if weight.requires_grad):
                weight.register_post_accumulate_grad_hook(partial(note_gradient, part))
        with register_optimizer_step_pre_hook(before_a_step):
            for turn in range(UPDATES):  # noqa: B007 (the hook reads it)
                if refresh:
                    refresh(agent, batch)
                update(agent, batch.map(Tensor.clone))
    now = weights_by_part(agent)
    addresses = [weight.data_ptr() for weights in parts.values() for weight in weights]
    outcome.shares_memory = len(set(addresses)) < len(addresses)
    for part, weights in parts.items():
        outcome.changes[part] = flat(weights) - before[part]
        if not any(weight.requires_grad for weight in weights):
            outcome.frozen.add(part)
        if not set(weights) <= set(now.get(part, ())):
            outcome.replaced.append(part)
    return outcome
