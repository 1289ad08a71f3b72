"""grad-buffer: `.grad` is cleared too late or too early, so a step applies the wrong gradient."""

from collections.abc import Iterator
from dataclasses import replace

from ..facts.graph import Backward, Weight
from ..facts.recording import Step
from ..facts.walks import graph_of
from .expressions import reached_through
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import RecordedRun

# fmt: off
CLEAR_BEFORE_THEIR_OWN = Advice("05_ppo_shared_encoder", "Call `{step.optimizer}.zero_grad()` just "
    "before their own backward pass, at {own}.")
LIMIT_THE_BACKWARD = Advice("05_ppo_shared_encoder", "Pass `inputs=` to this `backward()`, with a "
    "list of {upstream} alone.")
NEVER_CLEARED = Problem(
    kind="grad-buffer", level="fault", title="GRADIENT NEVER CLEARED",
    message="{site} leaves a gradient on {weights} that nothing clears. `{step.optimizer}.step()` "
    "at {step.site} applies it again in later updates.",
    advice=Advice("00_start_here", "Call `{step.optimizer}.zero_grad()` {when}."),
    rank=Rank.BOOKKEEPING, follows_from=("missing-stop-gradient",),
)
ERASED = Problem(
    kind="grad-buffer", level="fault", title="CLEARED BEFORE THE STEP",
    message="{site} clears the gradient that {backward} gave {weights}, before "
    "`{step.optimizer}.step()` at {step.site} can use it.",
    advice=Advice("00_start_here", "Move this line above the update's first `backward()`, outside "
    "any loop that adds up."), rank=Rank.BOOKKEEPING,
)
LEFT_OVER = Problem(
    kind="grad-buffer", level="suspicion", title="LEAVES A STRAY GRADIENT",
    message="{site} trains {upstream}, and on the way leaves a gradient on {weights}. "
    "`{step.optimizer}.step()` at {step.site} applies it with their own.",
    rank=Rank.BOOKKEEPING, follows_from=("missing-stop-gradient",),
)
# fmt: on


def never_cleared(run: RecordedRun) -> Iterator[Detection]:
    for step in run.recording.steps:
        for old in step.used_before[:1]:
            # With accumulation, the only right place for `zero_grad()` is after the step.
            own, when = _passes_in(step) - set(step.used_before), "just after that step"
            if len(own) == 1:
                when = f"just before the backward pass at {own.pop().site}"
            yield NEVER_CLEARED.at(
                old.site, old, weights=_given_by(old, step), when=when, step=step
            )


def cleared_too_early(run: RecordedRun) -> Iterator[Detection]:
    for step in run.recording.steps:
        used = _passes_in(step)
        for backward, site in dict.fromkeys(e for erased in step.erased.values() for e in erased):
            weights = {w for w, erased in step.erased.items() if (backward, site) in erased}
            weights -= backward.applied
            if _excused_as_a_skipped_step(backward) or _excused_as_a_stray_gradient(backward, used):
                continue
            lost_a_microbatch = not backward.applied and any(
                other.key == backward.key and other.update == backward.update for other in used
            )
            if not all(weight.applied for weight in weights):
                yield ERASED.at(site, backward, weights=weights, step=step)
            elif weights and (backward in used or lost_a_microbatch):
                suspicion = replace(ERASED, level="suspicion")
                yield suspicion.at(site, backward, weights=weights, step=step)


def left_over(run: RecordedRun) -> Iterator[Detection]:
    """Find a critic that steps on a gradient which the actor's loss left in its `.grad`."""
    for step in run.recording.steps:
        passes = list({b.key: b for used in step.used.values() for b in used}.values())
        for stray in passes if len(passes) > 1 else ():
            weights = _given_by(stray, step)
            behind = reached_through(graph_of(stray.loss), weights)
            upstream = {w for w in behind if w.optimizers and step.optimizer not in w.optimizers}
            own = [b for b in passes if b is not stray and not b.reached.isdisjoint(weights)]
            if upstream and own and not _excused_as_a_shared_trunk(upstream, own):
                first = min(own, key=lambda backward: backward.index)
                # Clearing helps only if their own gradient arrives after the stray one.
                advice = CLEAR_BEFORE_THEIR_OWN if stray.index < first.index else LIMIT_THE_BACKWARD
                details = {"own": first, "weights": weights, "upstream": upstream, "step": step}
                yield LEFT_OVER.at(stray.site, stray, advice=advice, **details)


def _passes_in(step: Step) -> set[Backward]:
    return {backward for passes in step.used.values() for backward in passes}


def _excused_as_a_stray_gradient(backward: Backward, used: set[Backward]) -> bool:
    """True if the pass was for another optimizer, and this one steps on a loss of its own."""
    return bool(backward.applied and used) and backward not in used


def _excused_as_a_skipped_step(backward: Backward) -> bool:
    """A gradient scaler drops a gradient that overflowed."""
    return backward.non_finite_gradient


def _excused_as_a_shared_trunk(upstream: set[Weight], own: list[Backward]) -> bool:
    """True if both losses go through this network to the same shared layers."""
    return any(upstream & backward.reached for backward in own)


def _given_by(backward: Backward, step: Step) -> frozenset[Weight]:
    return frozenset(weight for weight, passes in step.used.items() if backward in passes)
