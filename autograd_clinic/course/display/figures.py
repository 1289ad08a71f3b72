"""What every plot has in common."""

import io
from collections.abc import Iterable
from typing import Any

from matplotlib.figure import Figure

from autograd_clinic.diagnosis import PIXELS_PER_POINT, Picture

# Okabe and Ito's palette, which colour-blind readers can tell apart. Lines differ in style too.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
LINE_STYLES = ("-", "--", "-.", ":")
MARKERS = ("o", "X", "s", "^")
GREY = "#555555"


def style_numbers(names: Iterable[str]) -> dict[str, int]:
    """Map each variant to its place in the palette. "fixed" always gets the first."""
    return {name: i for i, name in enumerate(sorted(names, key=lambda name: name != "fixed"))}


def rounded(number: float) -> str:
    """Format a score with few digits, since it comes from only a few seeds."""
    if abs(number) >= 10:
        return f"{number:.0f}" if abs(number) < 1e5 else f"{number:.1e}"
    return f"{round(float(number), 2) + 0:g}"


def new_figure(
    columns: int = 1, height: float = 3.2, width: float = 9.0, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained", facecolor="white")
    axes = figure.subplots(1, columns, squeeze=False, **options)[0]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def to_picture(figure: Figure, description: str) -> Picture:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=80 * PIXELS_PER_POINT)
    return Picture(file.getvalue(), description)
