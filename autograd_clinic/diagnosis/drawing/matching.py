"""Finds what corresponds in a broken run and in its repair: the pass, the marked places, the boxes.

The two runs share no object, so it goes by what their lines say and what things are called.
"""

import re
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from functools import cache

from ..facts.graph import Backward, Call, Value
from ..facts.marks import Mark
from ..facts.sites import Site
from ..facts.walks import ancestors, graph_of, walk, weights_in
from .boxes import Box, Diagram
from .dot_graph import ends_of
from .focus import FixedMark
from .labels import code_of
from .naming import assigned_name, last_name, name_of, name_of_value

MAX_PASSES_SEARCHED = 16


def matching_pass(
    before: Diagram, passes: Sequence[Backward], faulty: Collection[Backward | None]
) -> Backward:
    """Choose the repaired run's pass to draw: one of the loss that is most like `before`'s."""
    old = before.backward
    known = {code_of(box.site) for box in before.boxes}
    known |= {last_name(box.network.name) for box in before.boxes if box.network}

    def likeness(backward: Backward) -> float:
        graph = [value for value in graph_of(*backward.losses) if value.weight is None]
        parts = set(map(code_of, {_line_of(value) for value in graph}))
        parts |= {last_name(value.call.outermost.network.name) for value in graph if value.call}
        score = len(parts & known) / len(parts | known or {""})
        if old is not None:
            score += bool(old.loss.name) and old.loss.name == backward.loss.name
            score += code_of(old.loss.site) == code_of(backward.loss.site)
        return score

    scores = {key: likeness(last) for key, last in {b.key: b for b in passes}.items()}
    index = old.index if old else 0
    return max(passes, key=lambda b: (scores[b.key], b in faulty, -abs(b.index - index)))


def fixed_marks_for(
    before: Diagram, backward: Backward, passes: Sequence[Backward], unfixed: Collection[str]
) -> list[tuple[Site, Mark]]:
    """Return a `FixedMark` for each of `before`'s marks whose title is not in `unfixed`."""
    # Each value that the loss's numbers come from, nearest first, and its next step to the loss.
    onward: dict[Value, Value | None] = dict.fromkeys(backward.losses)
    for value in walk(backward.losses, lambda v: (p for p in v.parents if p.is_float)):
        for parent in value.parents:
            if parent.is_float:
                onward.setdefault(parent, value)
    return [
        (site, _fixed_mark(before, mark, backward, onward, passes))
        for site, mark in before.marks
        if _without_sizes(mark.title) not in map(_without_sizes, unfixed)
    ]


def _without_sizes(title: str) -> str:
    return re.sub(r"\d+", "", title)


def _fixed_mark(
    before: Diagram,
    mark: Mark,
    backward: Backward,
    onward: dict[Value, Value | None],
    passes: Sequence[Backward],
) -> FixedMark:
    found = FixedMark(mark.title, backward, style=mark.style)
    box = before.box_of.get(mark.value) if mark.value else None
    if mark.style == "alias":
        names = set(map(last_name, mark.names))
        every = weights_in(onward)
        weights = (w for w in every if w.network and last_name(w.network.name) in names)
        return replace(found, weights=frozenset(weights))
    if box is None or mark.value is None:
        return found
    if mark.style == "copy":
        names = {
            last_name(name_of(other)) for other in before.boxes if other.weights & mark.weights
        }
        leaves = (v for v in onward if v.weight in backward.reached)
        named = (v for v in leaves if v.weight and last_name(v.weight.name) in names)
        return replace(found, value=next(named, None))
    if mark.write and mark.write.weight and mark.style == "write":
        name = mark.write.weight.name
        step = next((step for w, step in backward.writes.items() if w.name == name), None)
        found = replace(found, write=step)

    alike = _values_like(box, list(onward))
    if mark.style == "non-finite" and not (alike and code_of(alike[0].site) == code_of(box.site)):
        losses = [loss for other in passes[:MAX_PASSES_SEARCHED] for loss in other.losses]
        sites = dict.fromkeys(value.site for value in ancestors(*losses))
        if skipped := next((site for site in sites if code_of(site) == code_of(box.site)), None):
            names = {name_of(other) for other in before.boxes if other.is_data}
            data = [v for v in onward if not v.attached and name_of_value(v) in names][:1]
            found = replace(found, way=_way(data, onward), data=tuple(data), skipped=skipped)
            return replace(found, value=next(iter(data), None))
    if not alike:
        return found
    same_op = (v for v in alike if v.op is mark.value.op)
    value = next(same_op, alike[0]) if mark.style in ("shapes", "non-finite") else alike[0]
    return replace(found, value=value, way=_way(alike, onward))


def _values_like(box: Box, values: list[Value]) -> list[Value]:
    """Return the values from a line with the box's text, or else one that assigns its name."""
    # A tensor from before the recording is dated by the line that first read it.
    values = [value for value in values if value.weight is None and value.parents]
    if box.network is not None:
        name = last_name(box.network.name)
        choices = [[v for v in values if name in _networks_of(v.call)]]
    else:
        choices = [[v for v in values if v.call is None], values]
    for read in (cache(code_of), cache(assigned_name)):
        for among in choices if read(box.site) else ():
            if alike := [v for v in among if read(_line_of(v)) == read(box.site)]:
                first = alike[0]
                alike = [value for value in alike if value.passes_before == first.passes_before]
                return [value for value in alike if _line_of(value) is _line_of(first)]
    return []


def _networks_of(call: Call | None) -> list[str]:
    calls = walk([call] if call else [], lambda inner: [inner.outer] if inner.outer else [])
    return [last_name(other.network.name) for other in calls]


def _line_of(value: Value) -> Site:
    return value.call.site if value.call else value.site


def _way(starts: list[Value], onward: dict[Value, Value | None]) -> tuple[Value, ...]:
    return tuple(walk(starts, lambda value: filter(None, [onward[value]])))


def twins_in(before: Diagram, after: Diagram) -> dict[Box, Box]:
    """Map each box of `after` to the box of `before` that should stand in the same place."""

    def name(box: Box) -> str:
        return last_name(name_of(box)) if box.weights or box.is_data else "line"

    def text(box: Box) -> str:
        return code_of(box.site)

    def last_op(box: Box) -> str:
        return max(box.values, key=lambda value: value.serial).op.name

    # The strictest comes first. A key with an empty part matches nothing.
    tests: list[Callable[[Box], tuple[Hashable, ...]]] = [
        lambda box: (name(box), text(box), last_op(box)),
        lambda box: (name(box), text(box)),
        lambda box: (name(box), assigned_name(box.site)),
        lambda box: (name(box), bool(box.weights or box.is_data)),
        lambda box: (box.network is not None, assigned_name(box.site)),
        lambda box: (name(box), box.site.source.startswith("return "), box.site.function),
    ]
    twins: dict[Box, Box] = {}
    ends = ends_of(before) | ends_of(after)
    free = [box for box in before.boxes if box not in ends]
    for test in tests:
        for box in after.boxes:
            if box in twins or box in ends or not all(key := test(box)):
                continue
            if twin := next((other for other in free if test(other) == key), None):
                twins[box] = twin
                free.remove(twin)
    return twins
