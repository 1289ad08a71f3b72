"""Runs an update a few times on a tiny agent, and measures what it does to each network."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook

from helpers.training.runs import Agent, Case, Update, flat, weights_by_part

# Three, so that a missing `zero_grad()` can be told from other mistakes.
UPDATES = 3
TOLERANCE = 1e-3  # relative
ROUNDING = 1e-6  # absolute


@dataclass
class Outcome:
    """What the updates did to each *part* of the agent: a network, or a loose weight."""

    changes: dict[str, Tensor] = field(default_factory=dict)  # weights after, minus weights before
    first_gradients: dict[str, Tensor] = field(default_factory=dict)  # just before the first step
    with_gradient: set[str] = field(default_factory=set)  # got one, even if it was zeroed later
    frozen: set[str] = field(default_factory=set)
    replaced: list[str] = field(default_factory=list)  # their weights are now other tensors
    steps: int = 0  # optimizer steps in the first update
    uses_another_optimizer: bool = False  # one that is not the agent's
    shares_memory: bool = False  # two of the agent's weights do

    @property
    def moved(self) -> set[str]:
        return {part for part, change in self.changes.items() if change.any()}

    @property
    def unused_gradients(self) -> set[str]:
        """The parts that get a gradient and do not change."""
        return self.with_gradient - self.moved

    def parts_moved_unlike(self, other: "Outcome") -> list[str]:
        return [
            part
            for part, change in other.changes.items()
            if not (self.changes[part] - change).norm() <= TOLERANCE * change.norm() + ROUNDING
        ]

    def gradients_unlike(self, other: "Outcome", tolerance: float = TOLERANCE) -> list[str]:
        """Return the parts whose first gradient points another way."""

        def direction(outcome: Outcome, part: str) -> Tensor:
            gradient = outcome.first_gradients.get(part, torch.zeros(()))
            return gradient / gradient.norm() if gradient.norm() > ROUNDING else 0 * gradient

        gaps = {part: direction(self, part) - direction(other, part) for part in other.changes}
        return [part for part, gap in gaps.items() if not gap.norm() <= tolerance]


def seeded(case: Case) -> tuple[Agent, Any]:
    torch.default_generator.manual_seed(0)
    return case()


def outcome_of(update: Update, case: Case, refresh: Update | None = None) -> Outcome:
    """Run three updates on a fresh `case()`. `refresh` renews the batch before each of them."""
    outcome = Outcome()

    def note_gradient(part: str, _: Tensor) -> None:
        outcome.with_gradient.add(part)

    def before_a_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if update_index == 0:
            outcome.steps += 1
        outcome.uses_another_optimizer |= not any(optimizer is known for known in attributes)
        held = {weight for group in optimizer.param_groups for weight in group["params"]}
        for part, weights in parts.items():
            if any(weight in held and weight.grad is not None for weight in weights):
                gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
                outcome.first_gradients.setdefault(part, flat(gradients))

    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        agent, batch = seeded(case)
        parts, attributes = weights_by_part(agent), list(vars(agent).values())
        before = {part: flat(weights) for part, weights in parts.items()}
        for part, weights in parts.items():
            for weight in (weight for weight in weights if weight.requires_grad):
                weight.register_post_accumulate_grad_hook(partial(note_gradient, part))
        with register_optimizer_step_pre_hook(before_a_step):
            for update_index in range(UPDATES):  # noqa: B007 (the hook reads it)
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
