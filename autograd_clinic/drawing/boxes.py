"""Folds recorded values into a few boxes: one for each network call, one for each other line.

A line gets several boxes when its values lead to different places, as in `a, b = f(x), g(y)`. One
box would join paths that never meet.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from autograd_clinic.facts.marks import Mark
from autograd_clinic.facts.operations import REARRANGING, REDUCING, Op
from autograd_clinic.facts.recording import Backward, Call, Network, Value, Weight
from autograd_clinic.facts.sites import Site
from autograd_clinic.facts.walks import ancestors, children_within, graph_of, walk, weights_in

MOST_BOXES, MOST_LINES_BACK = 18, 4
_LOSSES = (Op.REGRESSION, Op.CROSS_ENTROPY, Op.LIKELIHOOD)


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
    other_losses: list[str] = field(default_factory=list)


def fold_into_boxes(backward: Backward | None, marks: Sequence[tuple[Site, Mark]]) -> Diagram:
    marked = [mark.value for _, mark in marks if mark.value is not None]
    roots = list(backward.losses) if backward else marked
    graph = set(graph_of(*roots))
    values = _worth_showing(roots, marked, graph)
    update = backward.previous_index if backward else -1

    calls = _calls_of(values, marked, _loss_modules(values))
    places: dict[Value, Hashable] = {}
    for value in values:
        is_earlier = value in graph and value.weight is None and value.passes_before <= update
        if value.weight is not None and not any(parent.learned for parent in value.parents):
            if not all(calls[child] for child in values[value]):
                places[value] = value.weight  # otherwise a network's box stands for it
        elif call := calls[value]:
            places[value] = call.network, call.site.place, is_earlier
        else:
            places[value] = None, value.site.place, is_earlier
    branches = _branches(values, places, calls, graph)

    boxes: dict[Hashable, Box] = {}
    box_of: dict[Value, Box] = {}
    for value, place in places.items():
        if not isinstance(place, tuple):
            # Weights that a library uses without calling their network share one box.
            network = value.weight and value.weight.network
            box = boxes.setdefault(
                (network or place, branches[value]), Box(value.site, weight=value.weight)
            )
            box.weights.update(weights_in([value]))
        elif call := calls[value]:
            box = boxes.setdefault(
                (place, branches[value]), Box(call.site, call.network, is_earlier=place[2])
            )
            box.calls.add(call)
            box.weights.update(w for w in weights_in(value.parents) if w.is_parameter)
        else:
            box = boxes.setdefault((place, branches[value]), Box(value.site, is_earlier=place[2]))
        box.values.append(value)
        box.in_graph = box.in_graph or value in graph
        box_of[value] = box

    for box in boxes.values():
        fed = {p.weight for v in box.values if v in graph for p in (v, *v.gradient_parents)}
        box.starved = box.weights - fed

    needed = {box_of[value] for value in (*marked, *roots) if value in box_of}
    skipped = {box for box in boxes.values() if box not in needed and _only_rearranges(box)}
    # Boxes are in order of distance from the loss, so the far lines go first.
    wanted = [box for box in boxes.values() if box not in skipped]
    needed.update([box for box in wanted if box.weights][: MOST_BOXES // 2])
    spare = [box for box in wanted if box not in needed][: max(0, MOST_BOXES - len(needed))]
    shown = [box for box in wanted if box in needed or box in spare]

    inputs = _inputs(box_of, set(shown), graph, marked)
    edges: dict[tuple[Box, Box], bool] = {}
    for value, parents in inputs.items():
        for parent, flows in parents.items():
            edge = box_of[parent], box_of[value]
            if edge[0] is not edge[1]:
                edges[edge] = edges.get(edge, False) or flows
    box_of = {value: box_of[value] for value in inputs}
    listed = {value: list(parents) for value, parents in inputs.items()}
    return Diagram(backward, marks, shown, box_of, listed, edges, len(wanted) - len(shown))


def _branches(
    values: dict[Value, list[Value]],
    places: dict[Value, Hashable],
    calls: dict[Value, Call | None],
    graph: set[Value],
) -> dict[Value, tuple[int, int]]:
    """For each value, the other places that its numbers reach, and that send it a gradient."""
    bits = {place: 1 << index for index, place in enumerate(dict.fromkeys(places.values()))}
    reach: dict[Value, tuple[int, int]] = {}
    by_call: dict[Call, tuple[int, int]] = {}
    for value in sorted(places, key=lambda value: -value.serial):
        numbers = gradient = 0
        for child in values[value]:
            if child in reach:
                numbers |= reach[child][0] | bits[places[child]]
                if child in graph and value.attached and child.weight is None:
                    gradient |= reach[child][1] | bits[places[child]]
        reach[value] = numbers, gradient
        if call := calls[value]:  # one call of a network stays one box
            so_far = by_call.get(call, (0, 0))
            by_call[call] = so_far[0] | numbers, so_far[1] | gradient

    branches: dict[Value, tuple[int, int]] = {}
    attached: dict[tuple[Hashable, int], int] = {}
    for value in sorted(places, key=lambda value: value not in graph):
        call, others = calls[value], ~bits[places[value]]
        numbers, gradient = (mask & others for mask in (by_call[call] if call else reach[value]))
        # A detached value draws no solid arrow, so it may share its line's box.
        first = attached.setdefault((places[value], numbers), gradient)
        branches[value] = numbers, gradient if value.attached or call else first
    return branches


def _inputs(
    box_of: dict[Value, Box], shown: set[Box], graph: set[Value], marked: list[Value]
) -> dict[Value, dict[Value, bool]]:
    """Each value's parents, and whether a gradient flows to them, through boxes that are not shown.

    Behind such a box, one value stands for all that would give the same arrow.
    """
    behind: dict[Value, dict[Value, bool]] = {}
    from_a_mark = set(marked)
    for value in sorted(box_of, key=lambda value: value.serial):
        arrows = {}
        for parent in filter(box_of.__contains__, value.parents):
            if box_of[parent] is box_of[value] and parent in from_a_mark:
                from_a_mark.add(value)
            passes_back = value in graph and value.attached and parent.attached and not value.weight
            sources = {parent: True} if box_of[parent] in shown else behind[parent]
            for source, flows in sources.items():
                flows = flows and passes_back
                arrows[box_of[source], flows, source in from_a_mark] = source, flows
        behind[value] = dict(arrows.values())
    return {value: behind[value] for value, box in box_of.items() if box in shown}


def _loss_modules(values: dict[Value, list[Value]]) -> set[Call]:
    """Calls that return a loss. As one box, such a module would hide every network inside it."""
    losses = (v for v in values if v.attached and v.shape == () and v.is_a(*REDUCING, *_LOSSES))
    calls = (value.call for value in losses if value.call)
    return set(walk(calls, lambda call: [call.outer] if call.outer else []))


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


def _calls_of(
    values: dict[Value, list[Value]], marked: list[Value], opened: set[Call]
) -> dict[Value, Call | None]:
    """In `critic(torch.cat(...))` the `cat` joins the critic's box, or the line would be a loop."""
    calls: dict[Value, Call | None] = {}
    for value in sorted(values, key=lambda value: -value.serial):
        calls[value] = _folded_call(value.call, opened)
        users = {calls.get(child) for child in values[value]}
        if (
            calls[value] is None
            and value.weight is None
            and len(users) == 1
            and value not in marked
        ):
            (user,) = users
            calls[value] = user if user is not None and user.site is value.site else None
    return calls


def _folded_call(call: Call | None, opened: set[Call]) -> Call | None:
    """The outermost network, unless one inside it is shared with another network."""
    chain = []
    while call is not None and call not in opened:
        chain.append(call)
        call = call.outer
    if not chain:
        return None
    outermost = chain[-1]
    shared = (c for c in reversed(chain) if c.network.holders > outermost.network.holders)
    return next(shared, outermost)
