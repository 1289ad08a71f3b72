"""Learning curves and final scores, with every seed drawn."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator

from autograd_clinic.course.display.figures import (
    COLOURS,
    GREY,
    LINE_STYLES,
    MARKERS,
    new_figure,
    to_picture,
)
from autograd_clinic.drawing.picture import Picture
from helpers.training.device import device_name
from helpers.training.runs import Goal, Run, weights_by_part


def plot_runs(
    results: Mapping[str, list[Run]],
    goal: Goal | None,
    levels: Mapping[str, float] | None = None,
    curves: Sequence[str] | None = None,
    curve_levels: Mapping[str, Mapping[str, float]] | None = None,
) -> Picture:
    """One panel for each of `curves` (by default all), and with a goal, one for the final scores.

    `levels` are reference lines beside the scores, and `curve_levels` those of a curve's panel.
    """
    if not 0 < len(results) <= len(COLOURS):
        raise ValueError(f"plot_runs draws 1 to {len(COLOURS)} variants, not {len(results)}")
    first = next(iter(results.values()))
    labels = list(first[0].curves if curves is None else curves)
    if unknown := set(labels) - set(first[0].curves):
        raise ValueError(f"no curve called {sorted(unknown)}; there are {list(first[0].curves)}")
    figure, axes = new_figure(len(labels) + (goal is not None), height=3.7)
    for panel, label in zip(axes, labels):
        for (name, runs), colour, style in zip(results.items(), COLOURS, LINE_STYLES):
            for run in runs:
                legend = name if run is runs[0] and panel is axes[0] else None
                panel.plot(run.iterations, run.curves[label], style, c=colour, lw=1.4, label=legend)
        panel.set_xlabel("Training iteration")
        panel.set_title(textwrap.fill(label, 32), fontsize=11)
        _draw_levels(panel, (curve_levels or {}).get(label, {}))
    if goal is not None:
        _draw_scores(axes[-1], results, goal, levels or {})

    weights = next(iter(weights_by_part(first[0].agent).values()))
    seeds = ", ".join(str(run.seed) for run in first)
    title = f"Trained on {device_name(weights[0].device)}. One line or point for each seed: {seeds}"
    figure.suptitle(title, fontsize=10, color=GREY)
    if labels:
        figure.legend(loc="outside lower center", ncols=len(results), frameon=False)
    panels = "; ".join([*labels, *([f"{goal.label}, from the final weights"] if goal else [])])
    return to_picture(figure, f"Training of {' against '.join(results)}, seed by seed: {panels}.")


def plot_speed(speeds: Mapping[str, Mapping[int, float]]) -> Picture:
    """Steps a second against the number of environments, one line for each way of running."""
    figure, (panel,) = new_figure(height=3.2, width=7.5)
    for (name, speed), colour, style, marker in zip(speeds.items(), COLOURS, LINE_STYLES, MARKERS):
        panel.loglog(list(speed), list(speed.values()), style, c=colour, marker=marker, label=name)
        panel.set_xticks(list(speed), [f"{count:,}" for count in speed])
    panel.set_xticks([], minor=True)
    panel.margins(y=0.3)
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.yaxis.set_major_formatter("{x:,.0f}")
    panel.yaxis.set_minor_formatter("")
    panel.set(title="Steps a second, playing and learning", xlabel="Environments in parallel")
    figure.legend(loc="outside right center", frameon=False)
    return to_picture(figure, "Training speed against the number of environments, on each device.")


def _draw_scores(
    panel: Any, results: Mapping[str, list[Run]], goal: Goal, levels: Mapping[str, float]
) -> None:
    ticks = []
    for x, ((name, runs), colour, marker) in enumerate(zip(results.items(), COLOURS, MARKERS)):
        scores = [run.score for run in runs]
        offsets = 0.14 * (np.arange(len(runs)) - (len(runs) - 1) / 2)
        panel.scatter(x + offsets, scores, c=colour, marker=marker, s=50, zorder=3)
        ticks.append(
            f"{textwrap.fill(name, 12, break_long_words=False)}\n({np.median(scores):.4g})"
        )
    panel.set_xticks(range(len(results)), ticks, fontsize=9)
    panel.set_xlabel("Medians in brackets", fontsize=9, color=GREY)
    panel.set_xlim(-0.5, len(results) - 0.5)
    panel.set_title(textwrap.fill(f"Final weights: {goal.label}", 32), fontsize=11)
    _draw_levels(panel, {**levels, "goal": goal.threshold})


def _draw_levels(panel: Any, levels: Mapping[str, float]) -> None:
    for level in levels.values():
        panel.axhline(level, color=GREY, lw=0.8, ls=":")
    low, high = panel.get_ylim()
    height = -np.inf
    for name, level in sorted(levels.items(), key=lambda item: item[1]):
        height = max(level, height + 0.07 * (high - low))  # so that close labels do not overlap
        panel.text(
            1.01,
            height,
            f"{name} {level:.4g}",
            transform=panel.get_yaxis_transform(),
            va="center",
            fontsize=9,
            color=GREY,
        )
