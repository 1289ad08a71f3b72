"""A run that learned at first goes on with its updates, and they no longer change any weight."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.rules import advice, kinds
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.roles import Run

# Correct code skips a few updates in a row, as a gradient scaler does after an overflow.
MIN_UPDATES = 10


def learning_stopped(run: Run) -> Iterator[Observation]:
    recording = run.recording
    if recording.steps_in_threads or recording.passes_in_threads:
        return
    for backward in recording.passes:
        if backward.applied and (count := recording.wasted_passes[backward.key]) >= MIN_UPDATES:
            yield observe(
                kinds.STEPS_STOP,
                advice.CALL_STEP,
                backward.site,
                during=backward,
                weights=frozenset(backward.applied),
                count=count,
            )
            return
    for optimizer in recording.optimizers if recording.empty_steps >= MIN_UPDATES else ():
        trained = frozenset(w for w in optimizer.weights if w.applied and w.trainable)
        if trained and optimizer.stepped_at:
            yield observe(
                kinds.GRADIENTS_STOP,
                advice.CALL_BACKWARD,
                optimizer.stepped_at,
                weights=trained,
                optimizer=optimizer.name,
                count=recording.empty_steps,
            )
