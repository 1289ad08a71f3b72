"""A lesson's "Try it": the reader chooses an experiment's settings, and sees the result."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import graphviz
import torch
from matplotlib.figure import Figure

from autograd_clinic.course.display.curves import Levels, figure_of_runs
from autograd_clinic.course.display.figures import to_picture
from autograd_clinic.course.display.graphs import picture_of
from autograd_clinic.course.display.live import RedrawTimer, Results, fraction_done
from autograd_clinic.course.display.panel import Panel, Steps
from autograd_clinic.course.display.variants import effect_and_graph
from autograd_clinic.diagnosis import Picture
from helpers.training.device import own_random_state
from helpers.training.runs import Case, Goal, Score, Trainer, Training, Update, growing_run, seeds


def try_it(experiment: Callable[..., object], /, **options: Iterable[Any]) -> Panel:
    """Make a list for each argument of `experiment`, and run it whenever one of them changes.

    The experiment may print. It returns a picture, a result of `make_dot`, or a dictionary of
    training runs to plot. Each run looks its functions up by name, so the reader's edits count.
    """

    def latest(value: Any) -> Any:
        notebook = getattr(experiment, "__globals__", {})
        return notebook.get(getattr(value, "__name__", None), value)

    def run(**settings: Any) -> Steps:
        with own_random_state(seed := seeds(1)[0]):
            result = latest(experiment)(**{name: latest(v) for name, v in settings.items()})
            if isinstance(result, Mapping):
                draw = partial(figure_of_runs, goal=None, height=3.2)
                yield from _growing_chart(result, settings.get("seed", seed), draw)
            elif isinstance(result, graphviz.Digraph):
                yield picture_of(result)
            elif isinstance(result, Picture):
                yield result
            elif result is not None:
                print(result)

    return Panel(run, {name: _by_label(values) for name, values in options.items()})


def _by_label(values: Iterable[Any]) -> dict[str, Any]:
    choices: dict[str, Any] = {}
    for value in values:
        label = getattr(value, "__name__", str(value))
        if choices.setdefault(label, value) is not value:
            raise ValueError(f"two choices are called {label!r}; give each its own name")
    return choices


def _growing_chart(
    trainings: Mapping[str, Training],
    seed: int,
    draw: Callable[[Results], tuple[Figure, str]],
    score: Score | None = None,
) -> Steps:
    results: Results = {name: [] for name in trainings}
    timer = RedrawTimer()
    for name, training in trainings.items():
        with closing(growing_run(training, seed)) as points:
            for run in points:
                results[name] = [run]
                yield fraction_done(results)
                if timer.is_due():
                    yield to_picture(*draw(results), is_final=False)
                    timer.restart()
        if score:
            with torch.no_grad():
                run.score = float(score(run.agent))
    yield to_picture(*draw(results))


def slider(name: str, values: Iterable[Any], show: Callable[[Any], Picture | str]) -> Panel:
    """Let the reader choose one of the values, and show what `show` returns for it."""
    return try_it(lambda **chosen: show(chosen[name]), **{name: values})


def switch_between(variants: Mapping[str, Update], case: Case) -> Panel:
    """Let the reader choose a variant, and show its effect and its marked graph."""

    def show(name: str) -> Picture | str:
        effect, graph = effect_and_graph(variants[name], case)
        print(effect)
        return graph

    return slider("Variant", variants, show)


def sweep(
    name: str,
    values: Iterable[Any],
    trainers_for: Callable[[Any], Mapping[str, Trainer]],
    score: Score,
    goal: Goal | None,
    *,
    curve_levels: Mapping[str, Levels] | None = None,
    log_scale: bool = False,
) -> Panel:
    """Let the reader choose the value of a setting, and train and score one seed with it."""
    draw = partial(figure_of_runs, goal=goal, curve_levels=curve_levels, log_scale=log_scale)

    def run(**chosen: Any) -> Steps:
        with own_random_state(seed := seeds(1)[0]):
            trainings = {label: train(seed) for label, train in trainers_for(chosen[name]).items()}
            yield from _growing_chart(trainings, seed, draw, score)

    return Panel(run, {name: _by_label(values)})
