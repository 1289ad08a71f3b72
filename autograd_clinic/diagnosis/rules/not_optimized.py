"""not-optimized: the weights that learn are not the ones that an optimizer holds."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Backward, Optimizer, Weight
from autograd_clinic.diagnosis.facts.operations import Op
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.rules import advice, kinds, words
from autograd_clinic.diagnosis.rules.expressions import calling_site, trained_by
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.no_backward import steps_in_vain
from autograd_clinic.diagnosis.rules.reuse import is_copy_of_weight, old_inputs
from autograd_clinic.diagnosis.rules.roles import Pass, Run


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


def loss_runs_the_copy(run: Run) -> Iterator[Observation]:
    """The gradient goes to a synced copy, and the optimizer holds the original."""
    for seen in run.training:
        copies = frozenset(
            w for w in run.orphans(seen) if w in run.copies and run.copies[w] <= run.starved
        )
        optimizer = seen.backward.next_optimizer
        users = (v for v in seen.graph if any(parent.weight in copies for parent in v.parents))
        if copies and optimizer and (value := next(users, None)):
            originals = frozenset().union(*(run.copies[weight] for weight in copies))
            yield observe(
                kinds.RUNS_THE_COPY,
                advice.RUN_THE_TRAINED_NETWORK,
                calling_site(value),
                during=seen.backward,
                at=value,
                weights=originals,
                optimizer=optimizer.name,
                copy=words.name_weights(copies),
                original=words.name_weights(originals),
            )


def outside_every_optimizer(run: Run) -> Iterator[Observation]:
    """Each weight is named once, with the optimizer of its own loss if it has one."""
    idle = [o for o in run.recording.optimizers if any(weight.is_idle for weight in o.weights)]
    found = [
        (seen, orphans)
        for seen in run.training
        if (orphans := frozenset(w for w in run.orphans(seen) if not w.written_by_hand))
    ]
    named: set[Weight] = set()
    for seen, orphans in sorted(found, key=lambda pair: len(pair[0].passes_through(pair[1]))):
        backward, orphans = seen.backward, orphans - named
        optimizer = backward.next_optimizer
        if not orphans or optimizer is None or run.recording.steps_in_threads:
            continue
        named |= orphans
        if idle and optimizer not in idle and not backward.applied:
            optimizer = idle[0]
        unused = [w for w in optimizer.weights if w.trainable and not w.gradients]
        fix = advice.BUILD_THE_OPTIMIZER_LAST if unused else advice.ADD_TO_THE_OPTIMIZER
        owner = _hiding(seen, orphans)
        yield observe(
            kinds.IN_NO_OPTIMIZER,
            advice.REGISTER_THE_LAYERS if owner else fix,
            _where(optimizer, backward),
            during=backward,
            weights=orphans,
            owner=owner,
            idle=words.name_weights(unused),
            builds=_verb(optimizer),
            optimizer=optimizer.name,
            backward=backward.site,
        )


def _hiding(seen: Pass, orphans: frozenset[Weight]) -> str:
    """The network that runs these weights without having them among its parameters."""
    for value in seen.examples:
        for weight in orphans.intersection(parent.weight for parent in value.parents):
            if (
                value.call
                and weight.is_parameter
                and weight not in (owner := value.call.outermost.network).weights
            ):
                return owner.name
    return ""


def never_stepped(run: Run) -> Iterator[Observation]:
    """Gradients are computed and cleared again and again, and no step ever uses any of them."""
    for optimizer in run.recording.optimizers:
        wasted = frozenset(
            w
            for w in optimizer.weights
            if w.clearings >= 2 and not w.applied and not w.written_by_hand
        )
        passes = [seen.backward for seen in run.training if seen.backward.reached & wasted]
        has_stepped = optimizer.steps or run.recording.steps_in_threads
        if passes and not has_stepped and not _excused_as_gradients_for_others(passes):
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
        starved = run.starved.intersection(optimizer.weights)
        idle = frozenset(w for w in starved if not _excused_as_a_target_network(run, w))
        if not idle or optimizer.steps < 2 or not run.training or steps_in_vain(run, optimizer):
            continue
        backward = run.training[0].backward
        why = "nothing uses them"
        if any(weight.read for weight in idle):
            why = "no loss that it steps on gives them a gradient"
        if _where(optimizer, backward) not in blamed:
            yield observe(
                kinds.NEVER_USED,
                advice.USE_THESE_WEIGHTS,
                _where(optimizer, backward),
                during=backward,
                weights=idle,
                builds=_verb(optimizer),
                optimizer=optimizer.name,
                why=why,
            )


def _excused_as_gradients_for_others(passes: list[Backward]) -> bool:
    """The pass was for another network's sake, or a gradient scaler skipped the step."""
    return any(backward.applied or backward.non_finite_gradient for backward in passes)


def _excused_as_a_target_network(run: Run, weight: Weight) -> bool:
    """It may share an optimizer with its online network, and do no harm."""
    return weight in run.target_weights


def _where(optimizer: Optimizer, backward: Backward) -> Site:
    return optimizer.built_at or optimizer.stepped_at or backward.site


def _verb(optimizer: Optimizer) -> str:
    return "builds" if optimizer.built_at else "steps"
