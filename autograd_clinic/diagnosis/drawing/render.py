"""Writes a diagram in Graphviz's language, and as a sentence."""

import io
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from .annotator import Annotator
from .boxes import Diagram
from .colors import GREY, INK, as_small_png
from .dot_graph import Arrow, DotGraph, DotNode
from .fault_marks import FaultAnnotator
from .fixed_marks import FixAnnotator
from .focus import FixedMark
from .labels import MONO, SANS, cell, font, row, table
from .naming import name_of
from .picture import Picture, run_dot

if TYPE_CHECKING:
    from PIL import Image

LEGEND = "solid arrow: a gradient flows back along it      dotted or dashed: none does"


def single_picture(diagram: Diagram) -> Picture:
    return Picture(as_small_png(render(to_dot(diagram))), describe(diagram))


def render(source: str) -> "Image.Image":
    from PIL import Image

    return Image.open(io.BytesIO(run_dot(source)))


def to_dot(diagram: Diagram) -> str:
    dot = add_marks(DotGraph(diagram), {})
    rows = legend([dot])
    if diagram.other_losses:
        rows.append(row("Other losses that can be drawn:", GREY, size=10))
        rows += [row(other, GREY, size=10) for other in diagram.other_losses[:6]]
    return write(dot.nodes, dot.arrows, label=f"<{table(rows)}>", labelloc="b")


def add_marks(dot: DotGraph, names: dict[tuple[str, int], str]) -> DotGraph:
    """Draw the diagram's marks. A pair shares `names`, so a red and a green note are one node."""
    titles: Counter[str] = Counter()
    firsts: dict[object, Annotator] = {}
    for site, mark in dot.diagram.marks:
        titles[mark.title] += 1
        name = names.setdefault((mark.title, titles[mark.title]), f"note{len(names)}")
        first = firsts.get((mark.title, site.place))
        sort = FixAnnotator if isinstance(mark, FixedMark) else FaultAnnotator
        note = sort(dot, name, site, mark)
        firsts.setdefault((mark.title, site.place), note)
        # A repeat of a mark only points at its box, unless it cuts other arrows.
        if first is None or (note.box is not first.box and mark.style == "cut" and note.outgoing()):
            note.draw()
        elif first.name in dot.nodes and note.box not in (None, first.box):
            first.point_at(note.marked_boxes())
    return dot


def legend(dots: Iterable[DotGraph]) -> list[str]:
    lines = {LEGEND: GREY}
    for dot in dots:
        lines |= dict.fromkeys(dot.key, GREY)
        if count := dot.diagram.left_out:
            lines[f"Cut short: {count} more boxes are not drawn. Arrows go through them."] = INK
    return [row(line, colour, size=10) for line, colour in lines.items()]


def write(
    nodes: Mapping[str, DotNode],
    arrows: Mapping[tuple[str, str], Arrow],
    room: Mapping[tuple[str, str], int] = {},
    **options: str,
) -> str:
    """Return Graphviz source. `room` reserves a number of characters beside an arrow."""
    spacing = {"pad": "0.1", "nodesep": "0.18", "ranksep": "0.3"}
    box = {"shape": "box", "fontname": SANS, "margin": "0.08,0.04", "height": "0.3"}
    lines = [
        _statement("graph", {"bgcolor": "white", "fontname": SANS, **spacing, **options}),
        _statement("node", box),
        _statement("edge", {"fontname": SANS, "arrowsize": "0.7", "penwidth": "1.4"}),
    ]
    for name, node in nodes.items():
        lines.append(_statement(f'"{name}"', {"label": f"<{table(node.rows)}>", **node.attrs}))
    for ends, arrow in arrows.items():
        attrs = {"color": INK} if arrow.flows else {"style": "dotted", "color": GREY}
        attrs |= arrow.attrs
        if length := room.get(ends, len(arrow.label)):
            text = font(arrow.label, attrs["color"], bold=True, face=MONO)
            attrs["label"] = f"<{table([cell(text, width=7 * length + 10, height=18)])}>"
        lines.append(_statement('"{}" -> "{}"'.format(*ends), attrs))
    return "\n\t".join(["digraph {", *lines]) + "\n}\n"


def _statement(subject: str, attributes: Mapping[str, str]) -> str:
    """Return one line of Graphviz. The user's text is only in labels, which are escaped."""
    pairs = (f"{k}={v}" if v.startswith("<") else f'{k}="{v}"' for k, v in attributes.items())
    return f"{subject} [{' '.join(pairs)}]"


def describe(diagram: Diagram) -> str:
    return f"Marked graph. {sentences(diagram)}"


def sentences(diagram: Diagram) -> str:
    faults = [(site, mark) for site, mark in diagram.marks if not isinstance(mark, FixedMark)]
    said = list(dict.fromkeys(f"{mark.title} at {site}." for site, mark in faults))
    said = said or ["Nothing is marked."]
    fed = {name_of(box) for box in diagram.boxes if box.weights - box.without_gradient}
    without_gradient = {name_of(box) for box in diagram.boxes if box.without_gradient} - fed
    if fed:
        said.append(f"The graph reaches {', '.join(sorted(fed))}.")
    if without_gradient:
        said.append(f"No gradient for {', '.join(sorted(without_gradient))}.")
    if diagram.left_out:
        said.append("The graph is cut short.")
    return " ".join(said)
