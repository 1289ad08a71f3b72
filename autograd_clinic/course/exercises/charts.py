"""A patient's chart: its curves beside a healthy agent's, or the traceback that it ends in."""

from collections.abc import Callable
from functools import cache
from itertools import dropwhile
from traceback import extract_tb

import torch

from autograd_clinic.course.display.curves import plot_runs
from autograd_clinic.course.display.errors import print_traceback
from autograd_clinic.course.exercises import wards
from autograd_clinic.course.exercises.clinic import ADMISSIONS
from autograd_clinic.diagnosis import Picture
from helpers.training.runs import POINTS_PER_CURVE, Run, seeds, unvalidated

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
        file = getattr(getattr(update, "__code__", None), "co_filename", "")
        calls = extract_tb(error.__traceback__)
        print_traceback(error, dropwhile(lambda call: call.filename != file, calls))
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
    admission = ADMISSIONS[patient]
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        ward = admission.ward(seed)
        run = Run(seed, ward.agent, length=ward.iterations)

        def note(i: int) -> None:
            if (i + 1) % (ward.iterations // POINTS_PER_CURVE) == 0:
                run.iterations.append(i + 1)
                for label, measure in ward.measures.items():
                    run.curves.setdefault(label, []).append(float(measure()))

        if admission.has_the_loop:
            update(ward.agent, wards.rounds(ward, note))
        else:
            for batch in wards.rounds(ward, note):
                update(ward.agent, batch)
    if not run.curves:
        raise ValueError("the patient returned before it had gone through `rounds`")
    return run
