"""The graph before a repair and after it, side by side in one layout.

Graphviz lays out each half from the same nodes, sizes and arrows. What only the other half has is
there too, but invisible, so whatever the two share lands in the same place.
"""

import math

from .boxes import Box, Diagram
from .colors import GREY, INK, as_small_png
from .dot_graph import Arrow, Attributes, DotGraph, DotNode, PairLayout
from .labels import code_of, row, table
from .matching import twins_in
from .picture import Picture, run_dot
from .render import add_marks, legend, render, sentences, write

# A notebook shows about 900 points across, and shrinks a wider picture with its text.
MAX_HALF_WIDTH, CHARACTERS_PER_LINE = 430, (42, 34, 28, 23)
GUTTER = 24  # pixels
_HIDDEN = {"style": "invis"}


def side_by_side(before: Diagram, after: Diagram) -> Picture:
    from PIL import Image

    left, right, key = map(render, sources(before, after))
    width, height = left.width + GUTTER + right.width, max(left.height, right.height)
    both = Image.new("RGB", (max(width, key.width), height + key.height), "white")
    start = (both.width - width) // 2
    middle = start + left.width + GUTTER // 2
    both.paste(left, (start, 0))
    both.paste(GREY, (middle, GUTTER, middle + 1, height))
    both.paste(right, (middle + GUTTER // 2, 0))
    both.paste(key, ((both.width - key.width) // 2, height))
    words = f"Marked graph. Before: {sentences(before)} After: {sentences(after)}"
    return Picture(as_small_png(both), words)


def sources(before: Diagram, after: Diagram) -> list[str]:
    """Return the Graphviz source of both halves and the legend, with lines wrapped to fit."""
    for width in CHARACTERS_PER_LINE:
        parts = _sources(*_dot_graphs(before, after, width))
        if width == CHARACTERS_PER_LINE[-1] or _points_across(parts[0]) <= MAX_HALF_WIDTH:
            break
    return parts


def _points_across(source: str) -> float:
    return 72 * float(run_dot(source, "plain").split(maxsplit=3)[2])


def _dot_graphs(before: Diagram, after: Diagram, width: int) -> tuple[DotGraph, DotGraph]:
    twins = twins_in(before, after)
    ids = {box: f"box{number}" for number, box in enumerate([*before.boxes, *after.boxes])}
    ids |= {new: ids[old] for new, old in twins.items()}
    twins |= {old: new for new, old in twins.items()}
    near = _near_marks(before) | _near_marks(after)
    changed = {
        box
        for box, twin in twins.items()
        if not (near.isdisjoint([box, twin]) or code_of(box.site) == code_of(twin.site))
    }
    half = PairLayout(width, twins, changed, ids)
    names: dict[tuple[str, int], str] = {}
    return add_marks(DotGraph(before, half), names), add_marks(DotGraph(after, half), names)


def _near_marks(diagram: Diagram) -> set[Box]:
    """Return the marked boxes and those that feed them. Only these are highlighted."""
    marked = {diagram.box_of[m.value] for _, m in diagram.marks if m.value in diagram.box_of}
    return marked | {start for start, end in diagram.edges if end in marked}


def _sources(left: DotGraph, right: DotGraph) -> list[str]:
    sizes = _sizes(left, right)
    room = {
        ends: max(len(half.arrows[ends].label) for half in (left, right) if ends in half.arrows)
        for ends in left.arrows | right.arrows
    }
    halves = []
    for half, title in ((left, "Before"), (right, "After")):
        nodes = {name: half.nodes.get(name, DotNode([], _HIDDEN)) for name in sizes}
        nodes = {name: DotNode(node.rows, node.attrs | sizes[name]) for name, node in nodes.items()}
        arrows = {ends: half.arrows.get(ends, Arrow(False, _HIDDEN)) for ends in room}
        heading = f"<{table([row(title, INK, bold=True, size=16)])}>"
        halves.append(write(nodes, arrows, room, label=heading, labelloc="t"))
    return [*halves, write({"legend": DotNode(legend([left, right]), {"shape": "plain"})}, {})]


def _sizes(*halves: DotGraph) -> dict[str, Attributes]:
    """Measure each node with Graphviz, and return the larger of its sizes in the two halves."""
    nodes = {
        f"{name}-{side}": node
        for side, half in enumerate(halves)
        for name, node in half.nodes.items()
    }
    inches = {name: [0.0, 0.0] for half in halves for name in half.nodes}
    for line in run_dot(write(nodes, {}), "plain").decode(errors="replace").splitlines():
        if line.startswith("node "):
            _, name, _, _, *size = line.split(maxsplit=6)[:6]
            name = name.strip('"').rpartition("-")[0]
            inches[name] = list(map(max, inches[name], map(float, size)))
    return {
        name: {"width": _rounded_up(width), "height": _rounded_up(height), "fixedsize": "true"}
        for name, (width, height) in inches.items()
    }


def _rounded_up(inches: float) -> str:
    return str(math.ceil(inches * 100 + 1) / 100)
