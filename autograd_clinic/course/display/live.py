"""Training while the reader watches. The outputs are updated in place, and end as plain ones."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any, TypeVar

from IPython.display import display

from autograd_clinic.course.display.curves import Levels, figure_of_runs, plot_runs
from autograd_clinic.course.display.figures import format_score, to_picture
from autograd_clinic.course.display.switches import Page, Setting, slider
from autograd_clinic.diagnosis import Picture
from helpers.training.runs import Agent, Goal, Run, Trainer, own_random_state, run_seed, unvalidated
from helpers.training.runs import seeds as default_seeds

Results = dict[str, list[Run]]
Score = Callable[[Agent], float]
Name = TypeVar("Name")
DRAWING_FRACTION = 0.05  # of the time that a cell takes


def train_and_plot(
    trainers: Mapping[str, Trainer],
    score: Score,
    goal: Goal | None,
    *,
    levels: Levels | None = None,
    curve_levels: Mapping[str, Levels] | None = None,
    log_scale: bool = False,
    seeds: Sequence[int] | None = None,
) -> Results:
    """Train and score every trainer on the same seeds, while the picture of `plot_runs` grows."""
    output: Any = None
    due = 0.0

    def draw(so_far: Results) -> None:
        nonlocal output, due
        if (start := time.monotonic()) < due:
            return
        picture = to_picture(*figure_of_runs(so_far, goal, levels, None, curve_levels, log_scale))
        if output is None:
            output = display(picture, display_id=True)
        else:
            output.update(picture)
        # Outside a notebook nothing can be updated, so only the last picture is drawn.
        pause = (time.monotonic() - start) / DRAWING_FRACTION if output else float("inf")
        due = start + pause

    results = _train(trainers, score, default_seeds() if seeds is None else seeds, draw)
    due = 0.0
    draw(results)
    return results


def sweep(
    name: str,
    values: Iterable[Setting],
    trainers_for: Callable[[Setting], Mapping[str, Trainer]],
    score: Score,
    goal: Goal | None,
    *,
    curve_levels: Mapping[str, Levels] | None = None,
    log_scale: bool = False,
) -> Page:
    """Train one seed for each value of a setting, and put the plots on a slider, on one scale."""
    variants = {value: trainers_for(value) for value in values}
    trainers = {(v, label): trainer for v in variants for label, trainer in variants[v].items()}
    runs = train_all(trainers, score, default_seeds(1))
    trained = {v: {label: runs[v, label] for label in variants[v]} for v in variants}
    figures = {
        value: figure_of_runs(results, goal, None, None, curve_levels, log_scale, height=3.2)
        for value, results in trained.items()
    }
    for panels in zip(*(figure.axes for figure, _ in figures.values())):
        lows, highs = zip(*(panel.get_ylim() for panel in panels))
        for panel in panels:
            panel.set_ylim(min(lows), max(highs))
    return slider(name, figures, lambda value: to_picture(*figures[value]))


def train_all(
    trainers: Mapping[Name, Trainer], score: Score, seeds: Sequence[int] | None = None
) -> dict[Name, list[Run]]:
    """Train and score every trainer on the same seeds, and show only a line of progress."""
    seeds = default_seeds() if seeds is None else seeds
    with _progress_line() as show:

        def report(so_far: dict[Name, list[Run]]) -> None:
            done = sum(run.iterations[-1] / run.length for runs in so_far.values() for run in runs)
            show(done / (len(trainers) * len(seeds)))

        return _train(trainers, score, seeds, report)


def failures_of(
    fails: Callable[[str, str, int], bool],
    rows: Collection[str],
    columns: Sequence[str],
    seeds: Sequence[int],
) -> dict[str, dict[str, list[bool]]]:
    """Call `fails(row, column, seed)` on each combination, and return what `plot_matrix` draws."""
    results: dict[str, dict[str, list[bool]]] = {r: {c: [] for c in columns} for r in rows}
    with _progress_line() as show, unvalidated():
        for done, (seed, row) in enumerate(product(seeds, rows)):
            show(done / (len(seeds) * len(rows)))
            with own_random_state(seed):
                for column in columns:
                    results[row][column].append(fails(row, column, seed))
    return results


def train_yours(verdict: object, trainer: Trainer, score: Score, goal: Goal) -> Picture | None:
    """Train one seed with a learner's update, if it passed its check."""
    if not verdict:
        print("Nothing to train yet: the update does not pass its check.")
        return None
    results = train_all({"yours": trainer}, score, default_seeds(1))
    (run,), picture = results["yours"], plot_runs(results, goal)
    scored = f"Your agent scored {format_score(run.score)}"
    if goal.is_met(run.score):
        print(f"{scored}. The goal is met: {goal.in_words()}.")
    else:
        print(
            f"{scored}, and the goal is that {goal.in_words()}. One seed can be unlucky: run "
            "`%env CLINIC_SEED=1`, and train again."
        )
    return picture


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
