"""no-backward: no backward pass gives the weights a gradient, because none runs or none can."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Optimizer
from autograd_clinic.diagnosis.rules import advice, kinds, words
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.roles import Run


def steps_in_vain(run: Run, optimizer: Optimizer) -> bool:
    weights = [weight for weight in optimizer.weights if weight.trainable]
    is_used = any(weight.read for weight in weights) or not run.recording.pass_count
    return optimizer.steps >= 2 and bool(weights) and is_used and run.starved.issuperset(weights)


def steps_without_gradients(run: Run) -> Iterator[Observation]:
    # An optimizer that was given the wrong network is a not-optimized finding.
    if any(
        seen.backward.next_optimizer and not seen.backward.applied and run.orphans(seen)
        for seen in run.training
    ):
        return
    for optimizer in run.recording.optimizers:
        if optimizer.stepped_at and steps_in_vain(run, optimizer):
            yield observe(
                kinds.STEP_WITHOUT_GRADIENT if run.passes else kinds.NO_BACKWARD_AT_ALL,
                advice.CALL_BACKWARD,
                optimizer.stepped_at,
                weights=frozenset(run.starved.intersection(optimizer.weights)),
                optimizer=optimizer.name,
            )


def loss_is_no_scalar(run: Run) -> Iterator[Observation]:
    for backward in run.recording.passes:
        if "only for scalar outputs" in (backward.error or ""):
            loss = backward.loss
            yield observe(
                kinds.NOT_A_SCALAR,
                advice.REDUCE_THE_LOSS,
                backward.site,
                during=backward,
                at=loss,
                loss=words.name_value(loss, "a loss"),
                built=loss.site,
                shape=words.shape(loss),
            )
