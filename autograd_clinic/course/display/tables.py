"""A table of texts, such as a language model's completions."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autograd_clinic.course.display.figures import new_figure, to_picture
from autograd_clinic.diagnosis import Picture

LINE_LENGTH = 112  # in characters, over all the columns


@dataclass(frozen=True)
class TablePicture(Picture):
    """Sampled text differs between machines, so only the alt text holds it: nbval skips that."""

    alt: str = ""

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_()
        metadata["image/png"]["alt"] = self.alt
        return data, metadata


def text_table(columns: Mapping[str, Sequence[object]]) -> Picture:
    """Draw each sequence as a column under its heading. A line break in a text shows as `\\n`."""
    if len({len(values) for values in columns.values()}) != 1:
        raise ValueError("text_table needs at least one column, and all of the same length")
    # The font lacks most of what a model can write, so anything but ASCII is escaped.
    texts = [
        [str(value).encode("unicode_escape").decode() for value in (heading, *values)]
        for heading, values in columns.items()
    ]
    widths = [min(40, max(map(len, column))) + 3 for column in texts]
    widths = [max(6, width * LINE_LENGTH // max(LINE_LENGTH, sum(widths))) for width in widths]
    rows = [[textwrap.wrap(t.strip(), w - 2) for t, w in zip(row, widths)] for row in zip(*texts)]
    heights = [max(map(len, row)) + 0.8 for row in rows]
    figure, (axes,) = new_figure(height=0.19 * sum(heights), width=0.087 * sum(widths))
    for number, row in enumerate(rows):
        top = sum(heights[:number])
        axes.axhspan(top, top + heights[number], color="white" if number % 2 else "#f0f2f4", lw=0)
        for column, lines in enumerate(row):
            place = sum(widths[:column]) + 1, top + heights[number] / 2
            style = {"family": "monospace", "weight": "normal" if number else "bold"}
            axes.text(*place, "\n".join(lines), va="center", parse_math=False, **style)
    axes.set(xlim=(0, sum(widths)), ylim=(sum(heights), 0))
    axes.set_axis_off()
    description = f"A table with the columns: {'; '.join(columns)}."
    alt = "\n".join(" | ".join(row) for row in zip(*texts))
    return TablePicture(to_picture(figure, "", is_final=False).png, description, alt)
