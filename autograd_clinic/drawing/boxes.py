"""Folds recorded values into a few boxes: one for each network call, one for each other line."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from autograd_clinic.facts.marks import Mark
from autograd_clinic.facts.operations import REARRANGING
from autograd_clinic.facts.recording import Backward, Call, Network, Value, Weight
from autograd_clinic.facts.sites import Site
from autograd_clinic.facts.walks import ancestors, children_within, graph_of, walk

MOST_BOXES, MOST_LINES_BACK = 18, 4


@dataclass(eq=False, repr=False)
class Box:
    site: Site
    network: Network | None = None
    weight: Weight | None = None
    values: list[Value] = field(default_factory=list)
    calls: set[Call] = field(default_factory=set)
    weights: set[Weight] = field(default_factory=set)
    starved: set[Weight] = field(default_factory=set)  # no gradient arrives by way of this box
    in_graph: bool = False
    is_earlier: bool = False


@dataclass
class Diagram:
    backward: Backward | None
    marks: Sequence[tuple[Site, Mark]]
    boxes: list[Box]
    box_of: dict[Value, Box]
    inputs: dict[Value, list[Value]]  # parents, looking through the lines that are left out
    edges: dict[tuple[Box, Box], bool]  # True where a gradient flows back
    left_out: int


def fold_into_boxes(backward: Backward | None, marks: Sequence[tuple[Site, Mark]]) -> Diagram:
    marked = [mark.value for _, mark in marks if mark.value is not None]
    roots = list(backward.losses) if backward else marked
    graph = set(graph_of(*roots))
    values = _worth_showing(roots, marked, graph)
    update = backward.previous_index if backward else -1

    calls = _calls_of(values, marked)
    boxes: dict[Hashable, Box] = {}
    box_of: dict[Value, Box] = {}
    for value in values:
        is_earlier = value in graph and value.weight is None and value.passes_before <= update
        if value.weight is not None and not any(parent.learned for parent in value.parents):
            if all(child.call is not None for child in values[value]):
                continue  # a network's box stands for its weights
            box = boxes.setdefault(value.weight, Box(value.site, weight=value.weight))
            box.weights.add(value.weight)
        elif call := calls[value]:
            box = Box(call.site, call.network, is_earlier=is_earlier)
            box = boxes.setdefault((call.network, call.site, is_earlier), box)
            box.calls.add(call)
            box.weights.update(
                p.weight for p in value.parents if p.weight and p.weight.is_parameter
            )
        else:
            box = boxes.setdefault((value.site, is_earlier), Box(value.site, is_earlier=is_earlier))
        box.values.append(value)
        box.in_graph = box.in_graph or value in graph
        box_of[value] = box

    for box in boxes.values():
        fed = {p.weight for v in box.values if v in graph for p in (v, *v.gradient_parents)}
        box.starved = box.weights - fed

    needed = {box_of[value] for value in (*marked, *roots) if value in box_of}
    skipped = {box for box in boxes.values() if box not in needed and _only_rearranges(box)}
    # Boxes are in order of distance from the loss, so the far ones go first.
    wanted = [box for box in boxes.values() if box not in skipped]
    shown = [box for rank, box in enumerate(wanted) if rank < MOST_BOXES or box in needed]

    def inputs_of(value: Value) -> list[Value]:
        behind = walk(value.parents, lambda v: v.parents if box_of.get(v) in skipped else ())
        return [v for v in behind if box_of.get(v) in shown]

    inputs = {value: inputs_of(value) for box in shown for value in box.values}
    edges: dict[tuple[Box, Box], bool] = {}
    for value, parents in inputs.items():
        for parent in parents:
            edge = box_of[parent], box_of[value]
            if edge[0] is not edge[1]:
                flows = parent in graph and value in graph and bool(value.gradient_parents)
                edges[edge] = edges.get(edge, False) or (flows and parent.attached)
    box_of = {value: box_of[value] for value in inputs}
    return Diagram(backward, marks, shown, box_of, inputs, edges, len(wanted) - len(shown))


def _only_rearranges(box: Box) -> bool:
    return box.network is None and all(
        value.is_a(*REARRANGING) and value.attached == any(p.attached for p in value.parents)
        for value in box.values
    )


def _worth_showing(
    roots: list[Value], marked: list[Value], graph: set[Value]
) -> dict[Value, list[Value]]:
    """The graph, the way from each mark to the loss, and constants that a network just made."""
    everything = children_within(ancestors(*roots, *marked))
    shown = graph | set(graph_of(*(p for value in marked for p in value.parents if p.attached)))
    for value in marked:
        shown.update(_shortest_way(value, roots, everything))

    # Go back from what is shown for a few lines, but not through a network's inputs: beyond
    # them lies the whole rollout.
    lines_back = dict.fromkeys(shown, 0)

    def back(value: Value) -> Iterator[Value]:
        for parent in value.parents:
            distance = lines_back[value] + (parent.site is not value.site and value.call is None)
            is_input = value.call is not None and parent.call is None and parent.weight is None
            is_recent = parent.weight is not None or parent.passes_before == value.passes_before
            if (
                parent.learned
                and parent.is_float
                and is_recent
                and not is_input
                and distance <= MOST_LINES_BACK
            ):
                lines_back.setdefault(parent, distance)
                yield parent

    nearby = children_within(walk(shown, back))
    sources = [v for v in nearby if v.call is not None or v.weight is not None]
    shown.update(walk(sources, nearby.__getitem__))
    return children_within(walk([*roots, *marked], lambda v: (p for p in v.parents if p in shown)))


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


def _calls_of(values: dict[Value, list[Value]], marked: list[Value]) -> dict[Value, Call | None]:
    """In `critic(torch.cat(...))` the `cat` joins the critic's box, or the line would be a loop."""
    calls: dict[Value, Call | None] = {}
    for value in sorted(values, key=lambda value: -value.serial):
        calls[value] = _folded_call(value.call)
        users = {calls.get(child) for child in values[value]}
        if value.call is None and value.weight is None and len(users) == 1 and value not in marked:
            (user,) = users
            calls[value] = user if user is not None and user.site is value.site else None
    return calls


def _folded_call(call: Call | None) -> Call | None:
    """The outermost network, unless one inside it is shared with another network."""
    chain = []
    while call is not None:
        chain.append(call)
        call = call.outer
    if not chain:
        return None
    outermost = chain[-1]
    shared = (c for c in reversed(chain) if c.network.holders > outermost.network.holders)
    return next(shared, outermost)
