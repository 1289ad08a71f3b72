"""Chooses the values to draw: the graph, and what each mark brings into the picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..facts.graph import Backward, Value
from ..facts.marks import Mark
from ..facts.sites import Site
from ..facts.walks import ancestors, children_within, graph_of, walk

MAX_LINES_BACK, MAX_OPERANDS = 4, 2


@dataclass(frozen=True)
class FixedMark(Mark):
    """The place in a repaired run where the broken run has a mark. It keeps that mark's title."""

    way: tuple[Value, ...] = ()  # the values from there to the loss
    data: tuple[Value, ...] = ()  # what the marked line read, if that line is gone
    skipped: Site | None = None  # the marked line, if it runs only for other passes


def worth_showing(
    roots: list[Value], marks: list[Mark], graph: set[Value]
) -> tuple[dict[Value, list[Value]], set[Value]]:
    """Choose the graph, each mark's path to the loss, and networks' fresh detached outputs.

    Return each chosen value with its children, and the data that is shown only because a marked
    line reads it.
    """
    marked = [mark.value for mark in marks if mark.value is not None]
    everything = children_within(ancestors(*roots, *marked))
    shown = graph | set(graph_of(*(p for value in marked for p in value.parents if p.attached)))
    for mark in marks:
        if isinstance(mark, FixedMark):
            shown.update(mark.way)
        elif mark.value is not None:
            shown.update(_shortest_way(mark.value, roots, everything))

    # Go back from what is shown for a few lines, but not through a network's inputs: beyond
    # them lies the whole rollout.
    lines_back = dict.fromkeys(shown, 0)

    def back(value: Value) -> Iterator[Value]:
        for parent in value.parents:
            distance = lines_back[value] + (parent.site is not value.site and value.call is None)
            is_input = value.call is not None and parent.call is None and parent.weight is None
            is_recent = parent.weight is not None or parent.passes_before == value.passes_before
            is_near = is_recent and distance <= MAX_LINES_BACK
            if parent.learned and parent.is_float and is_near and not is_input:
                lines_back.setdefault(parent, distance)
                yield parent

    nearby = children_within(walk(shown, back))
    sources = [v for v in nearby if v.call is not None or v.weight is not None]
    shown.update(walk(sources, nearby.__getitem__))

    data = {value for mark in marks if isinstance(mark, FixedMark) for value in mark.data}
    for mark in marks:
        if mark.style in ("shapes", "non-finite") and mark.value and mark.value not in data:
            line, operands = line_and_operands(mark.value)
            data.update([value for value in operands if value not in shown][:MAX_OPERANDS])
            shown.update(line)
    shown |= data
    reached = walk([*roots, *marked], lambda v: (p for p in v.parents if p in shown))
    return children_within(reached), data


def _shortest_way(
    start: Value, ends: list[Value], children: dict[Value, list[Value]]
) -> list[Value]:
    came_from: dict[Value, Value] = {}

    def onward(value: Value) -> list[Value]:
        for child in children[value]:
            came_from.setdefault(child, value)
        return children[value]

    way = [value for value in walk([start], onward) if value in ends][:1]
    while way and way[-1] is not start:
        way.append(came_from[way[-1]])
    return [start, *way]


def earlier_pass(
    backward: Backward | None, marks: Sequence[tuple[Site, Mark]], passes: Sequence[Backward]
) -> Backward | None:
    """Return the other loss's backward pass that led to a marked optimizer step, if any."""
    for _, mark in marks:
        if backward and mark.style == "write" and mark.write and (weight := mark.write.weight):
            for other in reversed(passes):
                if other.writes.get(weight) is mark.write and other.key != backward.key:
                    return other
    return None


def line_and_operands(value: Value) -> tuple[list[Value], list[Value]]:
    """Return what the value's line computed to get it, and the tensors that it read."""

    def is_computed_here(other: Value) -> bool:
        is_here = other.site is value.site and other.call is value.call
        return other is value or (is_here and bool(other.parents) and other.weight is None)

    reached = walk([value], lambda v: v.parents if is_computed_here(v) else ())
    operands = [v for v in reached if not is_computed_here(v) and v.shape and v.weight is None]
    return list(filter(is_computed_here, reached)), operands
