"""`probe`: the ladder for a training function, in this process."""

import contextlib
import io
import time
from collections.abc import Callable, Iterator

import torch

from .ladder import Ladder
from .laps import Layers
from .results import ProbeReport
from .stand_in import Stage
from .swapping import swapped
from .trial import LogEntry, Trial

ENTRIES_BETWEEN_LOOKS = 16


class _TrialOver(BaseException):
    """It is no `Exception`, so that `except Exception` does not catch it."""


def probe(train: Callable[[], object], seconds: float = 20.0) -> ProbeReport:
    """Run `train()` on each probe task, for at most `seconds` each.

    It must make a new agent and new environments each time. It may be a generator.
    """
    if not callable(train):
        raise TypeError(f"probe() takes a function that trains, not {type(train).__name__}.")
    ladder = Ladder()
    while trial := ladder.next_trial():
        with torch.random.fork_rng(), contextlib.redirect_stdout(io.StringIO()):
            _run(train, ladder, trial, time.monotonic() + seconds)
    return ProbeReport(ladder, "Give it more time with `seconds=`")


def _run(train: Callable[[], object], ladder: Ladder, trial: Trial, deadline: float) -> None:
    next_look = 0.0

    def write(entry: bytes) -> None:
        nonlocal next_look
        trial.log += entry
        if not trial.ending and len(trial.log) >= next_look:
            next_look = len(trial.log) * 1.05 + 2 * ENTRIES_BETWEEN_LOOKS
            trial.ending = (
                "decided" if ladder.judge(trial) else "time" if time.monotonic() > deadline else ""
            )
        if trial.ending:
            raise _TrialOver

    stage, learned = Stage(trial.rung, trial.variant, write), Layers()
    try:
        while not trial.log or trial.is_worth_another_lap():
            stage.log(LogEntry.LAP)
            with swapped(stage, learned):
                result = train()
                for _ in result if isinstance(result, Iterator) else ():
                    pass
        trial.ending = "script"
        ladder.judge(trial)
    except _TrialOver:
        pass
    except Exception as error:
        trial.ending, trial.error = "error", f"{type(error).__name__}: {error}"
