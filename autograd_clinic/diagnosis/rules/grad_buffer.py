"""grad-buffer: a step uses a different sum of gradients from the one that was meant."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Backward, Weight
from autograd_clinic.diagnosis.facts.recording import Step
from autograd_clinic.diagnosis.facts.walks import graph_of, weights_in
from autograd_clinic.diagnosis.rules import advice, kinds, words
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.roles import Run


def never_cleared(run: Run) -> Iterator[Observation]:
    for step in run.recording.steps:
        for old in step.used_before[:1]:
            yield observe(
                kinds.NEVER_CLEARED,
                advice.CLEAR_EACH_UPDATE,
                old.site,
                during=old,
                weights=_given_by(old, step),
                when=_when_to_clear(step),
                optimizer=step.optimizer.name,
                step=step.site,
            )


def cleared_too_early(run: Run) -> Iterator[Observation]:
    for step in run.recording.steps:
        used = {backward for passes in step.used.values() for backward in passes}
        for backward, site in dict.fromkeys(e for erased in step.erased.values() for e in erased):
            weights = frozenset(
                weight
                for weight, erased in step.erased.items()
                if (backward, site) in erased and weight not in backward.applied
            )
            if (
                not weights
                or _excused_as_a_skipped_step(backward)
                or _excused_as_a_stray_gradient(backward, used)
            ):
                continue
            never_learns = not all(weight.applied for weight in weights)
            lost_a_microbatch = not backward.applied and any(
                other.key == backward.key and other.update == backward.update for other in used
            )
            if never_learns or backward in used or lost_a_microbatch:
                yield observe(
                    kinds.ALWAYS_ERASED if never_learns else kinds.PARTLY_ERASED,
                    advice.CLEAR_FIRST,
                    site,
                    during=backward,
                    weights=weights,
                    backward=backward.site,
                    optimizer=step.optimizer.name,
                    step=step.site,
                )


def left_over(run: Run) -> Iterator[Observation]:
    """A critic is stepped on a gradient that only passed through it on the way to the actor."""
    for step in run.recording.steps:
        passes = list({b.key: b for used in step.used.values() for b in used}.values())
        for stray in passes if len(passes) > 1 else ():
            weights = _given_by(stray, step)
            upstream = _trained_through(stray, step, weights)
            own = [b for b in passes if b is not stray and not b.reached.isdisjoint(weights)]
            if upstream and own and not _excused_as_a_shared_trunk(upstream, own):
                first = min(own, key=lambda backward: backward.index)
                # Clearing helps only if their own gradient arrives after the stray one.
                fix = (
                    advice.CLEAR_BEFORE_THEIR_OWN
                    if stray.index < first.index
                    else advice.LIMIT_THE_BACKWARD
                )
                yield observe(
                    kinds.LEFT_OVER,
                    fix,
                    stray.site,
                    own=first.site,
                    during=stray,
                    weights=weights,
                    upstream=words.name_weights(upstream),
                    optimizer=step.optimizer.name,
                    step=step.site,
                )


def _when_to_clear(step: Step) -> str:
    """Clearing before each backward pass would erase part of a gradient that is being added up."""
    own = {b for passes in step.used.values() for b in passes} - set(step.used_before)
    if len(own) == 1:
        return f"just before the backward pass at {own.pop().site}"
    return "just after that step"


def _excused_as_a_stray_gradient(backward: Backward, used: set[Backward]) -> bool:
    """The pass was for another optimizer, and this one steps on a loss of its own."""
    return bool(backward.applied and used) and backward not in used


def _excused_as_a_skipped_step(backward: Backward) -> bool:
    """A gradient scaler drops a gradient that overflowed."""
    return backward.non_finite_gradient


def _excused_as_a_shared_trunk(upstream: set[Weight], own: list[Backward]) -> bool:
    """Both losses go through this network to the same one."""
    return any(upstream & backward.reached for backward in own)


def _given_by(backward: Backward, step: Step) -> frozenset[Weight]:
    return frozenset(weight for weight, passes in step.used.items() if backward in passes)


def _trained_through(backward: Backward, step: Step, weights: frozenset[Weight]) -> set[Weight]:
    """Other optimizers' weights that the pass reaches by way of these weights' layers."""
    layers = [v for v in graph_of(backward.loss) if any(p.weight in weights for p in v.parents)]
    upstream = weights_in(graph_of(*layers))
    return {
        other for other in upstream if other.optimizers and step.optimizer not in other.optimizers
    }
