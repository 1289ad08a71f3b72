"""Training while the reader watches. The outputs are updated in place, and end as plain ones."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from IPython.display import display
from matplotlib.figure import Figure

from autograd_clinic.course.display.curves import Levels, figure_of_runs
from autograd_clinic.course.display.figures import to_picture
from autograd_clinic.course.display.variants import ladder_table
from autograd_clinic.diagnosis import Picture
from autograd_clinic.probes.results import ProbeReport
from helpers.training.device import own_random_state, unvalidated
from helpers.training.runs import Goal, Run, Score, Trainer, as_goal, run_seed
from helpers.training.runs import seeds as default_seeds

Results = dict[str, list[Run]]
Name = TypeVar("Name")
FIRST_CHART_SECONDS = 0.3  # long enough for a line, which takes two points
REDRAW_SECONDS = 1.7  # of training between two charts, each of which takes about 0.2 s


class RedrawTimer:
    """Says when a growing chart is due. Call `restart` after drawing it."""

    def __init__(self) -> None:
        self._due = time.monotonic() + FIRST_CHART_SECONDS

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def restart(self) -> None:
        self._due = time.monotonic() + REDRAW_SECONDS


class GrowingChart:
    """One output, which is drawn again now and then while its runs grow."""

    def __init__(self, figure_of: Callable[[Results], tuple[Figure, str]]) -> None:
        self._figure_of, self._timer = figure_of, RedrawTimer()
        self._output: Any = None

    def draw(self, results: Results, is_final: bool = False) -> None:
        if is_final or self._timer.is_due():
            picture = to_picture(*self._figure_of(results), is_final)
            if self._output:
                self._output.update(picture)
            else:
                self._output = display(picture, display_id=True)
            self._timer.restart()


def train_and_plot(
    trainers: Mapping[str, Trainer],
    score: Score,
    goal: Goal | float | None,
    *,
    levels: Levels | None = None,
    curves: Sequence[str] | None = None,
    curve_levels: Mapping[str, Levels] | None = None,
    log_scale: bool = False,
    seeds: Sequence[int] | None = None,
) -> Results:
    """Train and score every trainer on the same seeds, while the picture of `plot_runs` grows.

    If `goal` is a number, this also says whether the last trainer's median score reached it.
    """
    target = None if goal is None else as_goal(goal, score)
    chart = GrowingChart(
        lambda so_far: figure_of_runs(so_far, target, levels, curves, curve_levels, log_scale)
    )
    results = _train(trainers, score, default_seeds() if seeds is None else seeds, chart.draw)
    chart.draw(results, is_final=True)
    if target is not None and target is not goal:
        *_, (name, runs) = results.items()
        is_met = target.is_met(statistics.median(run.score for run in runs))
        met = f'"{name}" passes: the median of its scores reaches {target.threshold:g}.'
        print(met if is_met else target.explain_miss(runs))
    return results


def train_all(
    trainers: Mapping[Name, Trainer], score: Score, seeds: Sequence[int] | None = None
) -> dict[Name, list[Run]]:
    """Train and score every trainer on the same seeds, and show only a line of progress."""
    seeds = default_seeds() if seeds is None else seeds
    with _progress_line() as show:

        def report(so_far: dict[Name, list[Run]]) -> None:
            show(fraction_done(so_far) / len(seeds))

        return _train(trainers, score, seeds, report)


def fraction_done(so_far: Mapping[Name, list[Run]]) -> float:
    """Return how many runs are done, on average over the trainers."""
    done = sum(run.iterations[-1] / run.length for runs in so_far.values() for run in runs)
    return done / len(so_far)


def plot_ladders(agents: Mapping[str, Any], probe_one: Callable[[Any], ProbeReport]) -> Picture:
    """Call `probe_one` on each agent, and draw a table of the agents against the rungs."""
    if not agents:
        raise ValueError("plot_ladders needs at least one agent")
    reports = {}
    with _progress_line() as show, unvalidated():
        for done, (name, agent) in enumerate(agents.items()):
            show(done / len(agents))
            reports[name] = probe_one(agent)
    return ladder_table(reports)


def train_yours(verdict: object, trainer: Trainer, score: Score, goal: Goal) -> None:
    """Train one seed with a learner's update, if it passed its check."""
    if not verdict:
        print("Nothing to train yet: the update does not pass its check.")
        return
    (run,) = train_and_plot({"yours": trainer}, score, goal, seeds=default_seeds(1))["yours"]
    is_met = goal.is_met(run.score)
    print(f"The goal is met: {goal.in_words()}." if is_met else goal.explain_miss([run]))


def _train(
    trainers: Mapping[Name, Trainer],
    score: Score,
    seeds: Sequence[int],
    on_progress: Callable[[dict[Name, list[Run]]], None],
) -> dict[Name, list[Run]]:
    if not (trainers and seeds):
        raise ValueError("training needs at least one trainer and one seed")
    finished: dict[Name, list[Run]] = {name: [] for name in trainers}

    def report(name: Name, run: Run) -> None:
        on_progress(finished | {name: [*finished[name], run]})

    for seed in seeds:  # seed by seed, so that the contrast shows early
        for name, trainer in trainers.items():
            # A run must not depend on the runs before it, or change the next cell's random numbers.
            with own_random_state(seed):
                finished[name].append(run_seed(trainer, score, seed, partial(report, name)))
    return finished


@contextmanager
def _progress_line() -> Iterator[Callable[[float], None]]:
    """Give a function that shows the fraction done. The line is emptied afterwards."""
    output = display({"text/plain": ""}, raw=True, display_id=True)
    update = output.update if output else lambda *_, **__: None  # there is none outside IPython
    try:
        yield lambda done: update({"text/plain": f"Training: {done:.0%}"}, raw=True)
    finally:
        update({"text/plain": ""}, raw=True)
