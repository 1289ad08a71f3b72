"""not-optimized: the weights that learn are not the ones that an optimizer holds."""

from collections.abc import Iterator

from autograd_clinic.facts.operations import Op
from autograd_clinic.facts.recording import Backward, Optimizer, Weight
from autograd_clinic.facts.sites import Site
from autograd_clinic.rules import advice, kinds, words
from autograd_clinic.rules.expressions import trained_by
from autograd_clinic.rules.findings import Observation, observe
from autograd_clinic.rules.roles import Run
from autograd_clinic.rules.stale_graph import is_copy_of_weight, old_inputs


def stale_copy(run: Run) -> Iterator[Observation]:
    """The loss reads a copy that was made once, while the optimizer moves the original."""
    for seen in run.training:
        for value in old_inputs(seen.backward) if seen.backward.error is None else ():
            weights = trained_by(value)
            if is_copy_of_weight(value) and any(weight.applied for weight in weights):
                yield observe(
                    kinds.STALE_COPY,
                    advice.CREATE_IT_IN_PLACE,
                    value.site,
                    during=seen.backward,
                    at=value,
                    weights=weights,
                    makes="reads" if value.is_a(Op.UNSEEN) else "makes",
                    tensor=words.name_value(value, "a tensor"),
                )


def outside_every_optimizer(run: Run) -> Iterator[Observation]:
    idle = [o for o in run.recording.optimizers if any(weight.is_idle for weight in o.weights)]
    for backward in (seen.backward for seen in run.training):
        orphans = frozenset(filter(_is_orphan, backward.reached)) - run.bootstrap_weights
        optimizer = backward.next_optimizer
        if not orphans or optimizer is None:
            continue
        if idle and optimizer not in idle:
            optimizer = idle[0]
        yield observe(
            kinds.IN_NO_OPTIMIZER,
            advice.ADD_TO_THE_OPTIMIZER,
            _where(optimizer, backward),
            during=backward,
            weights=orphans,
            builds=_verb(optimizer),
            optimizer=optimizer.name,
            backward=backward.site,
        )


def never_stepped(run: Run) -> Iterator[Observation]:
    """Gradients are computed and cleared again and again, and no step ever uses any of them."""
    for optimizer in run.recording.optimizers:
        wasted = frozenset(
            w
            for w in optimizer.weights
            if w.clearings >= 2 and not w.applied and not w.written_by_hand
        )
        passes = [seen.backward for seen in run.training if seen.backward.reached & wasted]
        if passes and not optimizer.steps and not _excused_as_gradients_for_others(passes):
            yield observe(
                kinds.NEVER_STEPPED,
                advice.CALL_STEP,
                passes[0].site,
                during=passes[0],
                weights=wasted,
            )


def never_used(run: Run) -> Iterator[Observation]:
    blamed = {found.site for found in outside_every_optimizer(run)}  # for the same mistake
    for optimizer in run.recording.optimizers:
        idle = frozenset(
            w for w in optimizer.weights if w.is_idle and not _excused_as_a_target_network(run, w)
        )
        if not idle or optimizer.steps < 2 or not run.training:
            continue
        backward = run.training[0].backward
        if _where(optimizer, backward) in blamed:
            continue
        is_read = any(weight.read for weight in idle)
        yield observe(
            kinds.NEVER_USED,
            advice.USE_THESE_WEIGHTS,
            _where(optimizer, backward),
            during=backward,
            weights=idle,
            builds=_verb(optimizer),
            optimizer=optimizer.name,
            why="no loss ever sends them a gradient" if is_read else "nothing uses them",
        )


def _excused_as_gradients_for_others(passes: list[Backward]) -> bool:
    """The pass was for another network's sake, or a gradient scaler skipped the step."""
    return any(backward.applied or backward.non_finite_gradient for backward in passes)


def _excused_as_a_target_network(run: Run, weight: Weight) -> bool:
    """It may share an optimizer with its online network, and do no harm."""
    return weight in run.target_weights


def _is_orphan(weight: Weight) -> bool:
    lasts = weight.is_parameter or (weight.gradients > 1 and not weight.fed_to_network)
    return lasts and not weight.optimizers and not weight.written_by_hand


def _where(optimizer: Optimizer, backward: Backward) -> Site:
    return optimizer.built_at or optimizer.stepped_at or backward.site


def _verb(optimizer: Optimizer) -> str:
    return "builds" if optimizer.built_at else "steps"
