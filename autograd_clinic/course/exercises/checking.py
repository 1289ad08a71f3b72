"""Checks a learner's update by comparing it with variants of a reference update.

A reference reads flags from a `Variant`. Some flags are harmless choices, such as the Huber loss,
and others are known mistakes. An update passes if a variant with no mistake moves the weights in
the same way. If a variant with mistakes does, the verdict names those.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from autograd_clinic.course.exercises.outcome import ROUNDING, Outcome, outcome_of
from autograd_clinic.course.exercises.verdict import LOOK_FIRST, Verdict, raised
from helpers.envs import Batch
from helpers.training.runs import Agent, Case, Update

REPLACED = "`agent.{}` was replaced. Change its numbers in place, and keep the tensors."
LEFT_FROZEN = "The step is right, but `agent.{}` stays frozen, so its own step would fail."
NEVER_CLEARED = "The gradient is never cleared, so each step applies the earlier ones again. "
NEVER_CLEARED += "Is `zero_grad()` still there?"
LOSSES = ("", "huber")


@dataclass(frozen=True)
class Variant:
    """One way to write a reference update. `"huber" in variant` tests a flag."""

    flags: frozenset[str]
    epochs: int
    weights: Mapping[str, float] = field(default_factory=dict)  # by the part that a loss trains

    def __contains__(self, flag: str) -> bool:
        return flag in self.flags

    def regression(self, error: Tensor) -> Tensor:
        if "huber" in self:
            return smooth_l1_loss(error, torch.zeros_like(error))
        return error.square().mean()

    def optimizer_step(self, optimizer: torch.optim.Optimizer, **losses: Tensor) -> None:
        if "never cleared" not in self:
            optimizer.zero_grad()
        weighted = [self.weights.get(part, 1.0) * loss for part, loss in losses.items()]
        torch.stack(weighted).sum().backward()
        optimizer.step()


PLAIN = Variant(frozenset(), epochs=1)


@dataclass(frozen=True)
class Exercise:
    """A reference update with its flags. A variant takes at most one flag from each group."""

    case: Case
    reference: Callable[[Agent, Batch, Variant], None]
    choices: Sequence[Sequence[str]] = ()
    mistakes: Sequence[Mapping[str, str]] = ()
    errors: Mapping[str, str] = field(default_factory=dict)  # by a fragment of PyTorch's message
    refresh: Update | None = None
    trained_elsewhere: str = ""  # a part that another step trains, so it must not be left frozen
    extra_check: Callable[[Update], str] = lambda update: ""  # what gradients cannot show
    names_mistakes: bool = True  # if not, a verdict says only which network is wrong

    def check(self, update: Update, is_first: bool = False) -> Verdict:
        try:
            outcome = outcome_of(update, self.case, self.refresh)
        except Exception as error:
            known = [message for part, message in self.errors.items() if part in str(error)]
            more = [LOOK_FIRST] if known and is_first else known[:1]
            return Verdict(False, " ".join([f"Your update {raised(error, update)}", *more]))
        is_sound = not outcome.replaced and all(
            c.isfinite().all() for c in outcome.changes.values()
        )
        if is_sound and any(self._matches(outcome, s) for s in self._variants(outcome, ())):
            if self.trained_elsewhere in outcome.frozen:
                return Verdict(False, LEFT_FROZEN.format(self.trained_elsewhere))
            if failure := self.extra_check(update):
                return Verdict(False, failure)
            return Verdict(True, "Your update moves the weights as it should.")
        if is_first:
            return Verdict(False, f"Your update runs, but does not do what is asked. {LOOK_FIRST}")
        explain = self._explain if self.names_mistakes else self._wrong_parts
        return Verdict(False, explain(outcome))

    @property
    def _groups(self) -> list[Mapping[str, str]]:
        return [*self.mistakes, {"never cleared": NEVER_CLEARED}]

    @property
    def _messages(self) -> dict[str, str]:
        return {flag: message for group in self._groups for flag, message in group.items()}

    def _variants(self, outcome: Outcome, mistakes: Sequence[str]) -> Iterator[Variant]:
        for chosen in product(*self.choices):
            yield Variant(frozenset([*chosen, *mistakes]), epochs=max(2, outcome.steps))

    def _outcome(self, variant: Variant) -> Outcome:
        return outcome_of(lambda a, b: self.reference(a, b, variant), self.case, self.refresh)

    def _matches(self, outcome: Outcome, variant: Variant) -> bool:
        """Return True if the variant moves the weights as the learner's update did.

        The learner may weigh the losses differently. So the weights are fitted to their first
        gradients.
        """
        for _ in range(4):  # a weight can change the gradient that the next is read from
            ours = self._outcome(variant)
            # A repair may spare gradients that no step uses. A mistake is told by them too.
            spared = ours.unused_gradients - outcome.frozen - outcome.unused_gradients
            if outcome.unused_gradients - ours.unused_gradients or (
                spared and variant.flags & set(self._messages)
            ):
                return False
            if outcome.shares_memory != ours.shares_memory:
                return False
            if set(ours.first_gradients) - set(outcome.first_gradients):
                return False
            # Later steps depend on a learner's own optimizer or encoder, which we cannot know.
            is_unknown = outcome.uses_another_optimizer or "separate encoders" in variant
            is_all_stepped = ours.moved == outcome.moved <= set(ours.first_gradients)
            if is_unknown and is_all_stepped and not outcome.gradients_unlike(ours):
                return True
            if not outcome.parts_moved_unlike(ours):
                return True
            # A shared encoder's gradient turns with the weights. No other one turns far.
            if set(outcome.gradients_unlike(ours, 0.3)) - {"encoder"}:
                return False
            weights = {
                part: variant.weights.get(part, 1.0) * float(theirs.norm() / gradient.norm())
                for part, gradient in ours.first_gradients.items()
                if (theirs := outcome.first_gradients.get(part)) is not None
                and min(theirs.norm(), gradient.norm()) > ROUNDING
            }
            if all(
                abs(w / variant.weights.get(part, 1.0) - 1) < 1e-5 for part, w in weights.items()
            ):
                return False
            variant = replace(variant, weights=weights)
        return False

    def _explain(self, outcome: Outcome) -> str:
        if outcome.replaced:
            return REPLACED.format(outcome.replaced[0])
        for part, change in outcome.changes.items():
            if not change.isfinite().all():
                return (
                    f"The weights of `agent.{part}` are no longer finite: a NaN reached the step."
                )
        picks = product(*(["", *group] for group in self._groups))
        _, *combinations = sorted(([flag for flag in flags if flag] for flags in picks), key=len)
        for mistakes in combinations:  # the fewest first, after the one with none
            if any(self._matches(outcome, s) for s in self._variants(outcome, mistakes)):
                return " Also: ".join(self._messages[flag] for flag in mistakes)
        expected = self._outcome(next(self._variants(outcome, ())))
        for part in expected.first_gradients:
            if part not in outcome.moved:
                return _why_it_stays(part, outcome)
        return self._wrong_parts(outcome)

    def _wrong_parts(self, outcome: Outcome) -> str:
        rights = [self._outcome(variant) for variant in self._variants(outcome, ())]
        nearest = min(rights, key=lambda right: len(outcome.gradients_unlike(right)))
        wrong = {*outcome.gradients_unlike(nearest), *outcome.replaced}
        wrong |= outcome.unused_gradients - nearest.unused_gradients
        # What moves without a step, as a target network does, has no gradient to compare.
        wrong = wrong or set(outcome.parts_moved_unlike(nearest)) - set(nearest.first_gradients)
        if not wrong:
            return "The first step's gradient is right, and something after it is not."
        names = " and ".join(f"`agent.{part}`" for part in sorted(wrong))
        return f"Something is still wrong with {names}."


def _why_it_stays(part: str, outcome: Outcome) -> str:
    if part in outcome.first_gradients:
        return f"The gradient of `agent.{part}` is exactly zero, so the step changes nothing."
    if part not in outcome.with_gradient and not outcome.steps:
        return f"`agent.{part}` gets neither a gradient nor a step. Does `backward()` run?"
    if part not in outcome.with_gradient:
        return f"No gradient reaches `agent.{part}`: the graph is cut between it and the loss."
    if outcome.steps:
        return f"`agent.{part}` gets a gradient, but no step finds it. Is it cleared too early?"
    return f"`agent.{part}` gets a gradient but does not move. Does its optimizer step?"
