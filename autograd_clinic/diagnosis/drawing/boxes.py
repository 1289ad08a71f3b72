"""Folds recorded values into a few boxes: one for each network call, one for each other line.

A line gets several boxes when its values lead to different places, as in `a, b = f(x), g(y)`. One
box would join paths that never meet.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace

from ..facts.graph import Backward, Call, Network, Value, Weight
from ..facts.marks import Mark
from ..facts.operations import REARRANGING, REDUCING, Op
from ..facts.sites import Site
from ..facts.walks import graph_of, walk, weights_in
from .focus import earlier_pass, worth_showing

MAX_BOXES = 18
_LOSSES = (Op.REGRESSION, Op.CROSS_ENTROPY, Op.LIKELIHOOD)


@dataclass(eq=False, repr=False)
class Box:
    """One box of the picture: a network, a weight, a tensor of data, or else a line of code."""

    site: Site
    network: Network | None = None
    weight: Weight | None = None
    values: list[Value] = field(default_factory=list)
    calls: set[Call] = field(default_factory=set)
    weights: set[Weight] = field(default_factory=set)
    without_gradient: set[Weight] = field(default_factory=set)  # by way of this box
    in_graph: bool = False
    is_earlier: bool = False  # it was computed in an earlier update
    is_data: bool = False  # a tensor that a marked line reads, drawn without its history
    stores: list[Value] = field(default_factory=list)  # old results that it has gathered
    is_merged: bool = False  # it stands for the calls of one network on several lines
    # The most calls in a row that feed each other, and the most that a gradient goes back through.
    chain: int = 1
    chain_in_graph: int = 1


@dataclass
class Diagram:
    """The boxes and arrows of one backward pass, with no labels or colours yet."""

    backward: Backward | None
    marks: Sequence[tuple[Site, Mark]]
    boxes: list[Box]
    box_of: dict[Value, Box]
    inputs: dict[Value, list[Value]]  # parents, looking through the lines that are left out
    edges: dict[tuple[Box, Box], bool]  # True where a gradient flows back
    left_out: int
    earlier: Backward | None = None  # another loss's pass, whose step a mark blames
    other_losses: list[str] = field(default_factory=list)

    @property
    def drawn_earlier(self) -> Backward | None:
        return self.earlier if self.earlier and self.earlier.loss in self.box_of else None


def fold_into_boxes(
    backward: Backward | None, marks: Sequence[tuple[Site, Mark]], passes: Sequence[Backward] = ()
) -> Diagram:
    """Make the diagram of a pass. `passes` are all the run's: a mark may involve another."""
    earlier = earlier_pass(backward, marks, passes)
    if backward and earlier:
        both = _fold(backward, marks, earlier.losses)
        own, other = (
            {both.box_of.get(v) for v in graph_of(*b.losses)} for b in (backward, earlier)
        )
        if own & other - {None}:  # a second graph that stands apart would only take up room
            return replace(both, earlier=earlier)
    return replace(_fold(backward, marks, ()), earlier=earlier)


def _fold(
    backward: Backward | None, marks: Sequence[tuple[Site, Mark]], more_losses: Sequence[Value]
) -> Diagram:
    marked = [mark.value for _, mark in marks if mark.value is not None]
    roots = [*more_losses, *backward.losses] if backward else marked
    graph = set(graph_of(*roots))
    values, data = worth_showing(roots, [mark for _, mark in marks], graph)
    update = backward.previous_index if backward else -1

    calls = _calls_of(values, marked, _loss_modules(values))

    # Give each value a place: its line, its network's call, its weight, or itself if it is data.
    places: dict[Value, Hashable] = {}
    for value in values:
        is_earlier = value in graph and value.weight is None and value.passes_before <= update
        if value in data:
            places[value] = value
        elif value.weight is not None and not any(parent.learned for parent in value.parents):
            if not all(calls[child] for child in values[value]):
                places[value] = value.weight  # otherwise a network's box stands for it
        elif call := calls[value]:
            places[value] = call.network, call.site.place, is_earlier
        else:
            places[value] = None, value.site.place, is_earlier
    # Make a box for each place, and several where its values lead different ways.
    branches = _branches(values, places, calls, graph)

    boxes: dict[Hashable, Box] = {}
    box_of: dict[Value, Box] = {}
    for value, place in places.items():
        if value in data:
            box = boxes[value] = Box(value.site, is_data=True)
        elif not isinstance(place, tuple):
            # Weights that a library uses without calling their network share one box.
            network = value.weight and value.weight.network
            key = network or place, branches[value]
            box = boxes.setdefault(key, Box(value.site, weight=value.weight))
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
        box.in_graph = box.in_graph or (value in graph and value.attached)
        box_of[value] = box

    aliased = {w for _, mark in marks if mark.style == "alias" for w in mark.weights}
    _merge_shared_networks(box_of, aliased)
    every = list(dict.fromkeys(box_of.values()))
    for box in every:
        fed = {p.weight for v in box.values if v in graph for p in (v, *v.gradient_parents)}
        box.without_gradient = box.weights - fed

    # Choose the boxes to show: the marked ones, the networks, and others while there is room.
    needed = {box_of[value] for value in (*marked, *roots, *data) if value in box_of}
    for _, mark in marks:
        if mark.style == "stale" and mark.value and (store := _store(mark.value, values, box_of)):
            needed.add(store)
    skipped = {box for box in every if box not in needed and _only_rearranges(box)}
    # Boxes are in order of distance from the loss, so the far lines go first.
    wanted = [box for box in every if box not in skipped]
    needed.update([box for box in wanted if box.weights][: MAX_BOXES // 2])
    spare = [box for box in wanted if box not in needed][: max(0, MAX_BOXES - len(needed))]
    shown = [box for box in wanted if box in needed or box in spare]

    in_order = sorted(values, key=lambda value: value.serial)
    for box in shown:
        if len(box.calls) > 1:
            box.chain = _longest_chain(box, in_order, calls)
            box.chain_in_graph = _longest_chain(box, [v for v in in_order if v in graph], calls)

    # Join the shown boxes with arrows.
    inputs = _inputs(box_of, set(shown), graph, marked)
    edges: dict[tuple[Box, Box], bool] = {}
    for value, parents in inputs.items():
        for parent, flows in parents.items():
            edge = box_of[parent], box_of[value]
            if edge[0] is not edge[1]:
                edges[edge] = edges.get(edge, False) or flows
    # Data is drawn for a marked line's sake. Its other uses would only cross that line's arrows.
    marked_boxes = {box_of.get(value) for value in marked}
    for start, end in list(edges):
        if start.is_data and marked_boxes.isdisjoint([start, end]):
            del edges[start, end]
    box_of = {value: box_of[value] for value in inputs}
    listed = {value: list(parents) for value, parents in inputs.items()}
    return Diagram(backward, marks, shown, box_of, listed, edges, len(wanted) - len(shown))


def _merge_shared_networks(box_of: dict[Value, Box], aliased: Collection[Weight]) -> None:
    """Give one box to a part that networks share, or to a network with two names.

    Only calls that no arrow enters are merged, so no path appears that does not exist.
    """
    firsts: dict[Hashable, Box] = {}
    for box in dict.fromkeys(box_of.values()):
        is_aliased = not box.weights.isdisjoint(aliased)
        if box.network is None or not (is_aliased or any(call.outer for call in box.calls)):
            continue
        if any(box_of.get(p, box) is not box for value in box.values for p in value.parents):
            continue
        first = firsts.setdefault((box.network, box.is_earlier, is_aliased or box.in_graph), box)
        if first is not box:
            first.values += box.values
            first.calls |= box.calls
            first.weights |= box.weights
            first.in_graph |= box.in_graph
            first.is_merged = True
            box_of.update(dict.fromkeys(box.values, first))


def _longest_chain(box: Box, in_order: list[Value], calls: dict[Value, Call | None]) -> int:
    """Return how many of the box's calls feed each other in a row, as an RNN's do."""
    lengths: dict[Value, int] = {}
    for value in in_order:
        call = calls[value] if calls[value] in box.calls else None
        parents = [parent for parent in value.parents if parent in lengths and parent.is_float]
        chains = [lengths[p] + (call is not None and calls[p] is not call) for p in parents]
        lengths[value] = max(chains, default=int(call is not None))
    return max([1, *lengths.values()])


def _store(old: Value, values: dict[Value, list[Value]], box_of: dict[Value, Box]) -> Box | None:
    """Return the box that stacks an old result with others, as a replay buffer does."""
    if old not in box_of:
        return None
    carriers = {box for box in set(box_of.values()) if _only_rearranges(box)}
    carried = walk(
        box_of[old].values, lambda v: (c for c in values[v] if box_of.get(c) in carriers)
    )
    carried = [value for value in carried if box_of[value] is not box_of[old]]
    store = next((box_of[value] for value in carried if value.is_a(Op.JOIN)), None)
    if store is not None:
        store.stores = carried
    return store


def _branches(
    values: dict[Value, list[Value]],
    places: dict[Value, Hashable],
    calls: dict[Value, Call | None],
    graph: set[Value],
) -> dict[Value, tuple[int, int]]:
    """For each value, return bit sets of the places that it feeds, and gets a gradient from.

    Values on one line share a box only if these are equal.
    """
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
    """Map each shown value to its parents, and whether a gradient flows to each.

    Hidden boxes are skipped. Behind one, a single value stands for all that would give the same
    arrow.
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
    """Return the calls that give a loss. As one box, each would hide the networks in it."""
    losses = (v for v in values if v.attached and v.shape == () and v.is_a(*REDUCING, *_LOSSES))
    calls = (value.call for value in losses if value.call)
    return set(walk(calls, lambda call: [call.outer] if call.outer else []))


def _only_rearranges(box: Box) -> bool:
    return box.network is None and all(
        value.is_a(*REARRANGING) and value.attached == any(p.attached for p in value.parents)
        for value in box.values
    )


def _calls_of(
    values: dict[Value, list[Value]], marked: list[Value], opened: set[Call]
) -> dict[Value, Call | None]:
    """Map each value to the call whose box it joins. In `critic(cat(...))` the `cat` joins too."""
    calls: dict[Value, Call | None] = {}
    for value in sorted(values, key=lambda value: -value.serial):
        calls[value] = _folded_call(value.call, opened)
        users = {calls.get(child) for child in values[value]}
        is_plain = calls[value] is None and value.weight is None and value not in marked
        if is_plain and len(users) == 1:
            (user,) = users
            calls[value] = user if user is not None and user.site is value.site else None
    return calls


def _folded_call(call: Call | None, opened: set[Call]) -> Call | None:
    """Return the outermost call, or an inner one whose network another network shares."""
    chain = []
    while call is not None and call not in opened:
        chain.append(call)
        call = call.outer
    if not chain:
        return None
    outermost = chain[-1]
    shared = (c for c in reversed(chain) if c.network.holders > outermost.network.holders)
    return next(shared, outermost)
