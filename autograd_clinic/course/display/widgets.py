"""The explorer and the progress bar."""

import html
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets
from IPython.display import display

from autograd_clinic.course.display.curves import plot_runs
from autograd_clinic.course.display.graphs import Case, Update, marked_graph
from autograd_clinic.course.display.variants import effect_of
from autograd_clinic.drawing.picture import Picture
from helpers.training.runs import Agent, Goal, Run, Trainer, run_seed
from helpers.training.runs import seeds as default_seeds


class _Panel(ipywidgets.VBox):
    """A reader with no kernel sees the repr, so it is a sentence, and the same on every run."""

    def __init__(self, children: Sequence[ipywidgets.Widget], without_kernel: str) -> None:
        self._without_kernel = without_kernel
        super().__init__(children)

    def __repr__(self) -> str:
        return self._without_kernel


def explorer(variants: Mapping[str, Update], case: Case) -> ipywidgets.VBox:
    """Pick a variant, and see its marked graph."""
    if not variants:
        raise ValueError("the explorer needs at least one variant")
    choice = ipywidgets.RadioButtons(options=list(variants), layout={"width": "max-content"})
    caption = ipywidgets.HTML()
    image = ipywidgets.Image(format="png", layout={"max_width": "100%", "height": "auto"})

    def show(name: str) -> None:
        effect = effect_of(variants[name], case)
        try:
            picture = marked_graph(variants[name], case)
        except (RuntimeError, ValueError):
            if not effect.error:
                raise
            image.value, description = b"", "It fails before any backward pass: there is no graph."
        else:
            image.value, image.width, description = picture.png, picture.width, picture.description
        image.layout.display = None if image.value else "none"
        caption.value = f"<b>{html.escape(str(effect))}</b><br>{html.escape(description)}"

    def on_choice(change: Any) -> None:
        # Jupyter hides an exception in a callback, and the old graph would pass for the new one.
        try:
            show(change["new"])
        except Exception as error:
            caption.value, image.value = html.escape(f"{type(error).__name__}: {error}"), b""

    show(choice.value)
    choice.observe(on_choice, names="value")
    return _Panel([choice, caption, image], "[Run this cell to switch between the variants.]")


def train_all(
    trainers: Mapping[str, Trainer],
    score: Callable[[Agent], float],
    seeds: Sequence[int] | None = None,
) -> dict[str, list[Run]]:
    """Train and score every trainer on the same seeds, behind a progress bar."""
    seeds = default_seeds() if seeds is None else seeds
    if not (trainers and seeds):
        raise ValueError("train_all needs at least one trainer and one seed")
    bar = ipywidgets.FloatProgress(max=len(trainers) * len(seeds))
    label = ipywidgets.Label()
    display(_Panel([bar, label], "[A progress bar shows here during training.]"))
    results: dict[str, list[Run]] = {name: [] for name in trainers}

    def advance(fraction: float) -> None:
        bar.value = sum(map(len, results.values())) + fraction

    try:
        for name, trainer in trainers.items():
            for seed in seeds:
                label.value = f"Training {name}, seed {seed}"
                results[name].append(run_seed(trainer, score, seed, advance))
    except BaseException:
        bar.bar_style, label.value = "danger", "Stopped. Run the cell again to start afresh."
        raise
    bar.bar_style, label.value = "success", "Done"
    return results


def train_yours(
    verdict: object, trainer: Trainer, score: Callable[[Agent], float], goal: Goal
) -> Picture | None:
    """Train one seed with a learner's update, if it passed its check."""
    if not verdict:
        print("Nothing to train yet. Repair the update, run the check, then run this cell again.")
        return None
    return plot_runs(train_all({"yours": trainer}, score, default_seeds(1)), goal)
