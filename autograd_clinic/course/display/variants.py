"""Runs variants of an update on one small case, and shows what each does to the gradients."""

import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from autograd_clinic.course.display.figures import new_figure, to_picture
from autograd_clinic.course.display.graphs import marked_graph
from autograd_clinic.course.messages import short_form
from autograd_clinic.diagnosis import Picture
from autograd_clinic.probes.results import ProbeReport
from helpers.training.runs import Case, Update, flat, weights_by_part

# Adam would magnify rounding error into a step, but it is no gradient to speak of.
ROUNDING = 1e-6
SHADES = {"gradient": "#dcebfb", "error": "#fde7e5", "nothing": "#eeeeee"}
RIGHT, WRONG = SHADES["gradient"], "#fbe3c4"
SAME = 1e-4  # as a fraction of the correct gradient's size


@dataclass
class UpdateEffect:
    error: str | None
    gradients: dict[str, float | None]  # the norm of each part's `.grad`
    moved: dict[str, bool]
    vectors: dict[str, Tensor] = field(default_factory=dict)  # with zeros for a missing `.grad`

    def distance(self, correct: "UpdateEffect", part: str) -> float:
        """Return the relative error of the part's gradient: |g - correct| / |correct|."""
        if part not in self.vectors or part not in correct.vectors:
            return 0.0 if (part in self.vectors) == (part in correct.vectors) else math.inf
        gap = float((self.vectors[part] - correct.vectors[part]).norm())
        size = float(correct.vectors[part].norm())
        return gap / size if size else math.inf if gap else 0.0

    def matches(self, correct: "UpdateEffect") -> bool:
        return not self.error and all(self.distance(correct, p) <= SAME for p in correct.moved)

    def words(self, part: str) -> str:
        if part not in self.gradients:
            return "no weights of its own"
        norm = self.gradients[part]
        if norm is None:
            return "no gradient, but moves" if self.moved[part] else "no gradient"
        if norm != norm:
            return "NaN gradient"
        if norm < ROUNDING:
            return "zero gradient"
        return "gradient, moves" if self.moved[part] else "gradient, does not move"

    def __str__(self) -> str:
        if self.error:
            return f'raises "{self.error}"'
        return "; ".join(f"{part}: {self.words(part)}" for part in self.moved)


def effect_of(update: Update, case: Case) -> UpdateEffect:
    with torch.random.fork_rng(devices=[]):
        agent, batch = case()
        before = {part: flat(weights) for part, weights in weights_by_part(agent).items()}
        try:
            update(agent, batch)
        except (RuntimeError, ValueError) as error:
            return UpdateEffect(short_form(error) or textwrap.shorten(str(error), 70), {}, {})
    effect = UpdateEffect(None, {}, dict.fromkeys(before, False))
    # Read again, because a variant may have replaced a part.
    for name, weights in weights_by_part(agent).items():
        if name not in before:
            continue
        grads = [w.grad.flatten() for w in weights if w.is_leaf and w.grad is not None]
        effect.gradients[name] = float(torch.cat(grads).norm()) if grads else None
        effect.vectors[name] = flat(
            [w.grad if w.is_leaf and w.grad is not None else torch.zeros_like(w) for w in weights]
        )
        effect.moved[name] = not torch.equal(flat(weights), before[name])
    return effect


def effect_and_graph(update: Update, case: Case) -> tuple[UpdateEffect, Picture | str]:
    """Return the update's effect and its marked graph, or a sentence if it has none."""
    effect = effect_of(update, case)
    try:
        return effect, marked_graph(update, case)
    except (RuntimeError, ValueError):
        if not effect.error:
            raise
        return effect, "It fails before any backward pass: there is no graph."


def gradient_table(
    variants: Mapping[str, Update], case: Case, correct: Update | None = None
) -> Picture:
    """Draw a row for each variant, run on a fresh `case()`, and a column for each network.

    With `correct`, that update is the last row, and every gradient is compared with its gradient.
    """
    if not variants:
        raise ValueError("gradient_table needs at least one variant")
    rows = [(name, effect_of(update, case)) for name, update in variants.items()]
    reference = effect_of(correct, case) if correct else None
    if reference and reference.error:
        raise ValueError(f"the correct update {reference}: repair it, and run this again")
    rows += [("the fix", reference)] if reference else []
    parts = list(weights_by_part(case()[0]))
    headings = [*parts, *(["matches the correct\ngradient?"] if reference else [])]
    figure, (axes,) = new_figure(height=0.6 + 0.52 * len(rows))

    def cell(row: int, column: int, span: int, text: str, colour: str) -> None:
        axes.barh(row, span, left=column, height=1, color=colour, edgecolor="white", lw=3)
        axes.text(column + span / 2, row, text, ha="center", va="center", parse_math=False)

    lines = ["What each variant does to the gradient."]
    for row, (name, effect) in enumerate(rows):
        lines.append(f"{name} -> {effect}")
        if effect.error:
            cell(row, 0, len(parts), str(effect), SHADES["error"])
        for column, part in enumerate(effect.moved):
            cell(row, column, 1, *_entry(effect, part, reference))
        if reference:
            is_right = effect.matches(reference)
            cell(row, len(parts), 1, "✓ yes" if is_right else "✗ no", RIGHT if is_right else WRONG)
            lines[-1] += " (correct)" if is_right else " (wrong)"
    _label_table(axes, [name for name, _ in rows], headings, labelsize=11)
    return to_picture(figure, "\n".join(lines))


def ladder_table(reports: Mapping[str, ProbeReport]) -> Picture:
    figure, (axes,) = new_figure(height=0.5 + 0.33 * len(reports))
    for row, report in enumerate(reports.values()):
        for column, status in enumerate(report.statuses.values()):
            colour = {"failed": "#f5b971", "passed": RIGHT}.get(status, SHADES["nothing"])
            axes.barh(row, 1, left=column, height=1, color=colour, edgecolor="white", lw=2)
            axes.text(column + 0.5, row, status, ha="center", va="center")
    _label_table(axes, list(reports), list(report.statuses))
    firsts = "; ".join(f"{name}: {report.failed or 'none'}" for name, report in reports.items())
    return to_picture(figure, f"The first rung that fails. {firsts}.")


def _label_table(axes: Any, rows: list[str], columns: list[str], **options: Any) -> None:
    middles = [column + 0.5 for column in range(len(columns))]
    axes.set_xticks(middles, columns, weight="bold", parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    axes.set(xlim=(0, len(columns)), ylim=(len(rows) - 0.5, -0.5))
    axes.tick_params(length=0, labeltop=True, labelbottom=False, **options)
    axes.spines[:].set_visible(False)


def _entry(effect: UpdateEffect, part: str, reference: UpdateEffect | None) -> tuple[str, str]:
    """Return the text and the colour of one cell of the table."""
    text = effect.words(part)
    if text.startswith("NaN"):
        return text, SHADES["error"]
    has_gradient = text.startswith("gradient")
    size = f"gradient of norm {effect.gradients[part]:.2g}\n" if has_gradient else ""
    if reference is None:
        return text.replace("gradient, ", size), SHADES["gradient" if size else "nothing"]
    distance = effect.distance(reference, part)
    if distance <= SAME:
        return (f"{size}correct" if size else text), RIGHT
    if size:
        fraction = (
            "under 1%" if distance < 0.01 else "over 100%" if distance > 1 else f"{distance:.0%}"
        )
        text = size + ("should have none" if math.isinf(distance) else f"off by {fraction}")
    return text, WRONG
