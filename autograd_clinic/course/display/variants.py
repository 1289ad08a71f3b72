"""What each variant of an update does to the gradient."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from autograd_clinic.course.display.figures import new_figure, to_picture
from autograd_clinic.course.display.graphs import Case, Update
from autograd_clinic.drawing.picture import Picture
from helpers.training.runs import flat, weights_by_part

ERRORS = {
    "does not require grad": "does not require grad",
    "modified by an inplace operation": "modified by an inplace operation",
    "a second time": "backward through the graph a second time",
    "only for scalar outputs": "only for scalar outputs",
    "invalid values": "found invalid values",
}
# Adam would magnify rounding error into a step, but it is no gradient to speak of.
ROUNDING = 1e-6
SHADES = {"gradient": "#dcebfb", "error": "#fde7e5", "nothing": "#eeeeee"}


@dataclass
class Effect:
    error: str | None
    gradients: dict[str, float | None]  # the norm of each part's `.grad`
    moved: dict[str, bool]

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


def effect_of(update: Update, case: Case) -> Effect:
    with torch.random.fork_rng(devices=[]):
        agent, batch = case()
        before = {part: flat(weights) for part, weights in weights_by_part(agent).items()}
        try:
            update(agent, batch)
        except (RuntimeError, ValueError) as error:
            known = [short for fragment, short in ERRORS.items() if fragment in str(error)]
            return Effect(known[0] if known else textwrap.shorten(str(error), 70), {}, {})
    effect = Effect(None, {}, dict.fromkeys(before, False))
    # Read again, because a variant may have replaced a part.
    for name, weights in weights_by_part(agent).items():
        if name not in before:
            continue
        grads = [w.grad.flatten() for w in weights if w.is_leaf and w.grad is not None]
        effect.gradients[name] = float(torch.cat(grads).norm()) if grads else None
        effect.moved[name] = not torch.equal(flat(weights), before[name])
    return effect


def gradient_table(variants: Mapping[str, Update], case: Case) -> Picture:
    """One row for each variant, run on a fresh `case()`, and one column for each network."""
    if not variants:
        raise ValueError("gradient_table needs at least one variant")
    effects = {name: effect_of(update, case) for name, update in variants.items()}
    parts = list(weights_by_part(case()[0]))
    figure, (axes,) = new_figure(height=0.45 + 0.52 * len(effects))

    def cell(row: int, column: int, span: int, text: str, shade: str) -> None:
        axes.barh(row, span, left=column, height=1, color=SHADES[shade], edgecolor="white", lw=3)
        axes.text(column + span / 2, row, text, ha="center", va="center", parse_math=False)

    for row, effect in enumerate(effects.values()):
        if effect.error:
            cell(row, 0, len(parts), str(effect), "error")
        for column, part in enumerate(effect.moved):
            text = effect.words(part)
            shade = "error" if text.startswith("NaN") else "nothing"
            if text.startswith("gradient"):
                size = f"gradient of size {effect.gradients[part]:.3g}\n"
                text, shade = text.replace("gradient, ", size), "gradient"
            cell(row, column, 1, text, shade)
    axes.set_xticks([c + 0.5 for c in range(len(parts))], parts, weight="bold", parse_math=False)
    axes.set_yticks(range(len(effects)), list(effects), parse_math=False)
    axes.set(xlim=(0, len(parts)), ylim=(len(effects) - 0.5, -0.5))
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=11)
    axes.spines[:].set_visible(False)
    rows = "\n".join(f"{name} -> {effect}" for name, effect in effects.items())
    return to_picture(figure, f"What each variant does to the gradient.\n{rows}")
