"""A patient's chart: its curves beside a healthy agent's, or the traceback that it ends in."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from autograd_clinic.course.display.curves import figure_of_runs
from autograd_clinic.course.display.errors import print_traceback
from autograd_clinic.course.display.live import GrowingChart, Results
from autograd_clinic.course.exercises.checking import calls_from
from autograd_clinic.course.exercises.clinic import PATIENT_SPECS, PatientSpec
from helpers.envs import Batch
from helpers.training.device import own_random_state, unvalidated
from helpers.training.runs import Run, Snapshot, seeds

_healthy_runs: dict[tuple[object, ...], list[Run]] = {}  # some patients share theirs


def chart(patient: str, update: Callable[..., object]) -> None:
    """Train one of the clinic's patients on the CPU, and plot it beside a healthy agent."""
    if patient not in PATIENT_SPECS:
        raise ValueError(f"there is no patient {patient!r}; there are {', '.join(PATIENT_SPECS)}")
    spec, (seed,) = PATIENT_SPECS[patient], seeds(1)
    key, plain = (spec.setup, spec.healthy, seed), spec._replace(has_the_loop=False)
    results: Results = {"healthy": _healthy_runs.get(key, []), "your code": []}
    growing = GrowingChart(partial(figure_of_runs, goal=None))

    def show(name: str, run: Run) -> None:
        results[name] = [run]
        growing.draw(results)

    try:
        train(spec, update, seed, partial(show, "your code"))
    except Exception as error:
        return print_traceback(error, calls_from(update, error))
    if not results["healthy"]:
        _healthy_runs[key] = [train(plain, spec.healthy, seed, partial(show, "healthy"))]
    growing.draw(results, is_final=True)


@unvalidated()
def train(
    spec: PatientSpec,
    update: Callable[..., object],
    seed: int,
    on_point: Callable[[Run], None] = lambda run: None,
) -> Run:
    def batches() -> Iterator[Batch]:
        """Yield each batch, and measure after it. A patient's autocast must not reach this code."""
        for i in range(setup.iterations):
            with torch.autocast("cpu", enabled=False):
                batch = setup.next_batch(i)
            yield batch
            with torch.autocast("cpu", enabled=False):
                if run.add_point(Snapshot(setup.agent, i, setup.iterations, setup.measures)):
                    on_point(run)

    with own_random_state(seed), torch.enable_grad():
        setup = spec.setup(seed)
        run = Run(seed, setup.agent, length=setup.iterations)
        if spec.has_the_loop:
            update(setup.agent, batches())
        else:
            for batch in batches():
                update(setup.agent, batch)
    if not run.curves:
        raise ValueError("the patient returned before it had gone through `rounds`")
    return run
