"""A patient's chart: its curves beside a healthy agent's, or the traceback that it ends in."""

from collections.abc import Callable, Iterator
from functools import cache

import torch

from autograd_clinic.course.display.curves import plot_runs
from autograd_clinic.course.display.errors import print_traceback
from autograd_clinic.course.exercises.clinic import PATIENT_SPECS
from autograd_clinic.course.exercises.training_setups import TrainingSetup
from autograd_clinic.course.exercises.verdict import calls_from
from autograd_clinic.diagnosis import Picture
from helpers.envs import Batch
from helpers.training.runs import Run, Snapshot, own_random_state, seeds, unvalidated

_first_runs: dict[tuple[str, int], Run | None] = {}  # None for a patient that crashed


def chart(patient: str, update: Callable[..., object]) -> Picture | None:
    """Train one of the clinic's patients on the CPU. Later charts keep its first curves."""
    if patient not in PATIENT_SPECS:
        raise ValueError(f"there is no patient {patient!r}; there are {', '.join(PATIENT_SPECS)}")
    (seed,) = seeds(1)
    try:
        run = train(patient, update, seed)
    except Exception as error:
        _first_runs.setdefault((patient, seed), None)
        print_traceback(error, calls_from(update, error))
        return None
    first = _first_runs.setdefault((patient, seed), run)
    runs = {"a healthy agent": healthy(patient, seed), "on arrival": first}
    runs |= {} if first is run else {"now": run}
    return plot_runs({name: [one] for name, one in runs.items() if one}, None)


@cache
def healthy(patient: str, seed: int) -> Run:
    return train(patient, PATIENT_SPECS[patient].healthy, seed)


@unvalidated()
def train(patient: str, update: Callable[..., object], seed: int) -> Run:
    spec = PATIENT_SPECS[patient]
    with own_random_state(seed), torch.enable_grad():
        setup = spec.setup(seed)
        run = Run(seed, setup.agent, length=setup.iterations)
        if spec.has_the_loop:
            update(setup.agent, _batches(setup, run))
        else:
            for batch in _batches(setup, run):
                update(setup.agent, batch)
    if not run.curves:
        raise ValueError("the patient returned before it had gone through `rounds`")
    return run


def _batches(setup: TrainingSetup, run: Run) -> Iterator[Batch]:
    """Yield each batch, and measure after it. A patient's own autocast must not reach this code."""
    for i in range(setup.iterations):
        with torch.autocast("cpu", enabled=False):
            batch = setup.next_batch(i)
        yield batch
        with torch.autocast("cpu", enabled=False):
            run.add_point(Snapshot(setup.agent, i, setup.iterations, dict(setup.measures)))
