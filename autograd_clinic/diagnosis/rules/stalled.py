"""A run that learned at first goes on with its updates, and they no longer change any weight."""

from collections.abc import Iterator

from .findings import Detection, Problem
from .kinds import Rank
from .no_backward import CALL_BACKWARD
from .not_optimized import CALL_STEP
from .roles import RecordedRun

# fmt: off
STEPS_STOP = Problem(
    kind="not-optimized", level="suspicion", title="NO STEP FOLLOWS ANY MORE",
    message="{site} trained {weights} at first. But the gradients of its last {count} backward "
    "passes were cleared before any step used them, so learning has stopped.",
    advice=CALL_STEP, rank=Rank.BOOKKEEPING,
)
GRADIENTS_STOP = Problem(
    kind="no-backward", level="suspicion", title="NO GRADIENT ANY MORE",
    message="{site} calls `{optimizer}.step()`, which trained {weights} at first. But the last "
    "{count} steps found no gradient, so learning has stopped.",
    advice=CALL_BACKWARD, rank=Rank.SYMPTOM,
)
# fmt: on


# Correct code skips a few updates in a row, as a gradient scaler does after an overflow.
MIN_UPDATES = 10


def learning_stopped(run: RecordedRun) -> Iterator[Detection]:
    recording = run.recording
    if recording.steps_in_threads or recording.passes_in_threads:
        return
    for backward in recording.passes:
        if backward.applied and (count := recording.wasted_passes[backward.key]) >= MIN_UPDATES:
            yield STEPS_STOP.at(
                backward.site, backward, weights=frozenset(backward.applied), count=count
            )
            return
    for optimizer in recording.optimizers if recording.empty_steps >= MIN_UPDATES else ():
        trained = frozenset(w for w in optimizer.weights if w.applied and w.trainable)
        if trained and optimizer.stepped_at:
            yield GRADIENTS_STOP.at(
                optimizer.stepped_at,
                weights=trained,
                optimizer=optimizer.name,
                count=recording.empty_steps,
            )
