"""Judges a learner's update by what it does to the weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from helpers.envs import Batch
from helpers.training.runs import Agent, flat, weights_by_part

# Two updates, so that a gradient which is never cleared shows.
UPDATES = 2
TOLERANCE = 1e-3
REPLACED = "`{}` was replaced by other tensors. Change the numbers in place, and keep the tensors."


@dataclass(frozen=True)
class Verdict:
    """True if the exercise is solved."""

    passed: bool
    message: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{'Passed' if self.passed else 'Not yet'}. {self.message}"

    def _repr_markdown_(self) -> str:
        return f"**{'Passed' if self.passed else 'Not yet'}.** {self.message}"


@dataclass(frozen=True)
class Exercise:
    """`reference(agent, batch, variant)` makes the mistake `variant`, and none for ""."""

    case: Callable[[], tuple[Agent, Batch]]
    reference: Callable[[Agent, Batch, str], None]
    mistakes: Mapping[str, str]
    errors: Mapping[str, str] = field(default_factory=dict)  # by a fragment of PyTorch's message
    also_right: tuple[str, ...] = ()

    def check(self, update: Callable[[Agent, Batch], object]) -> Verdict:
        try:
            outcome = _run(update, self.case)
        except Exception as error:
            return Verdict(False, self._explain(error))
        expected = self._outcome("")
        if outcome.replaced:
            return Verdict(False, REPLACED.format(outcome.replaced[0]))
        for part, change in outcome.changes.items():
            if not change.isfinite().all():
                return Verdict(
                    False, f"The weights of `{part}` are no longer finite: a NaN reached the step."
                )
        rights = [expected, *map(self._outcome, self.also_right)]
        if any(outcome.moves_like(right) and outcome.waste <= right.waste for right in rights):
            return Verdict(True, "Your update moves every weight exactly as it should.")
        for variant, message in self.mistakes.items():
            wrong = self._outcome(variant)
            if outcome.moves_like(wrong) and outcome.waste == wrong.waste:
                return Verdict(False, message)
        return Verdict(False, _compare(outcome, expected))

    def _outcome(self, variant: str) -> "_Outcome":
        return _run(lambda agent, batch: self.reference(agent, batch, variant), self.case)

    def _explain(self, error: Exception) -> str:
        for fragment, message in self.errors.items():
            if fragment in str(error):
                return message
        text = (str(error).splitlines() or [""])[0].replace("`", "'")
        return f"Your update raised `{type(error).__name__}: {text}`"


@dataclass
class _Outcome:
    changes: dict[str, Tensor]
    first_changes: dict[str, Tensor]
    with_gradient: set[str]
    replaced: list[str]

    @property
    def waste(self) -> set[str]:
        """The parts that hold a gradient and stay still."""
        return {part for part in self.with_gradient if not self.changes[part].any()}

    def moves_like(self, other: "_Outcome") -> bool:
        return not _differing(self.changes, other.changes)


def seeded(case: Callable[[], tuple[Agent, Batch]]) -> tuple[Agent, Batch]:
    torch.default_generator.manual_seed(0)
    return case()


def _run(
    update: Callable[[Agent, Batch], object], case: Callable[[], tuple[Agent, Batch]]
) -> _Outcome:
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        agent, batch = seeded(case)
        parts = weights_by_part(agent)
        before = {part: flat(weights) for part, weights in parts.items()}
        history = []
        for _ in range(UPDATES):
            update(agent, batch.map(Tensor.clone))
            history.append({part: flat(weights) - before[part] for part, weights in parts.items()})
    with_gradient = {
        part for part, weights in parts.items() if any(w.grad is not None for w in weights)
    }
    now = weights_by_part(agent)
    replaced = [part for part in parts if set(parts[part]) != set(now.get(part, ()))]
    return _Outcome(history[-1], history[0], with_gradient, replaced)


def _differing(actual: dict[str, Tensor], expected: dict[str, Tensor]) -> list[str]:
    return [
        part
        for part, change in expected.items()
        if not (actual[part] - change).norm() <= TOLERANCE * change.norm() + 1e-7
    ]


def _compare(outcome: _Outcome, expected: _Outcome) -> str:
    for part, change in expected.changes.items():
        if change.any() and not outcome.changes[part].any():
            if part not in expected.with_gradient:
                return f"`{part}` should move, and does not."
            if part in outcome.with_gradient:
                return f"`{part}` gets a gradient but does not move. Does its optimizer step?"
            return (
                f"No gradient reaches `{part}`: the graph is cut between it and the loss. "
                "Turning `requires_grad` on after the cut does not join it again."
            )
    if wrong := _differing(outcome.first_changes, expected.first_changes):
        return f"The weights of `{'` and `'.join(wrong)}` move, but not as the task asks."
    if _differing(outcome.changes, expected.changes):
        return "The first update is right and the second is not. Is `zero_grad()` still there?"
    wasted = sorted(outcome.waste - expected.waste)
    return f"`{'`, `'.join(wasted)}` collects a gradient that nothing uses."
