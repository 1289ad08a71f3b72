"""A patient's chart: its curves beside a healthy agent's, or the traceback that it ends in."""

from collections.abc import Callable, Iterator
from functools import cache

import torch

from autograd_clinic.course.display.curves import plot_runs
from autograd_clinic.course.display.errors import print_traceback
from autograd_clinic.course.exercises.clinic import ADMISSIONS
from autograd_clinic.course.exercises.verdict import calls_from
from autograd_clinic.course.exercises.wards import Ward
from autograd_clinic.diagnosis import Picture
from helpers.envs import Batch
from helpers.training.runs import Run, Snapshot, own_random_state, seeds, unvalidated

_on_arrival: dict[tuple[str, int], Run | None] = {}  # None for a patient that crashed


def chart(patient: str, update: Callable[..., object]) -> Picture | None:
    """Train one of the clinic's patients on the CPU. Later charts keep its first curves."""
    if patient not in ADMISSIONS:
        raise ValueError(f"there is no patient {patient!r}; there are {', '.join(ADMISSIONS)}")
    (seed,) = seeds(1)
    try:
        run = train(patient, update, seed)
    except Exception as error:
        _on_arrival.setdefault((patient, seed), None)
        print_traceback(error, calls_from(update, error))
        return None
    first = _on_arrival.setdefault((patient, seed), run)
    runs = {"a healthy agent": healthy(patient, seed), "on arrival": first}
    runs |= {} if first is run else {"now": run}
    return plot_runs({name: [one] for name, one in runs.items() if one}, None)


@cache
def healthy(patient: str, seed: int) -> Run:
    return train(patient, ADMISSIONS[patient].healthy, seed)


@unvalidated()
def train(patient: str, update: Callable[..., object], seed: int) -> Run:
    spec = ADMISSIONS[patient]
    with own_random_state(seed), torch.enable_grad():
        ward = spec.ward(seed)
        run = Run(seed, ward.agent, length=ward.iterations)
        if spec.has_the_loop:
            update(ward.agent, _batches(ward, run))
        else:
            for batch in _batches(ward, run):
                update(ward.agent, batch)
    if not run.curves:
        raise ValueError("the patient returned before it had gone through `rounds`")
    return run


def _batches(ward: Ward, run: Run) -> Iterator[Batch]:
    """Yield each batch, and measure after it. A patient's own autocast must not reach this code."""
    for i in range(ward.iterations):
        with torch.autocast("cpu", enabled=False):
            batch = ward.next_batch(i)
        yield batch
        with torch.autocast("cpu", enabled=False):
            run.add_point(Snapshot(ward.agent, i, ward.iterations, dict(ward.measures)))
