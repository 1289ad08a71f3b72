"""Gives each box of a diagram its text and colours, as Graphviz nodes and arrows with no marks."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ..facts.graph import Backward, Value
from ..facts.sites import Site
from ..facts.text import listing
from . import labels
from .boxes import Box, Diagram
from .colors import BLUE, GREY, INK, PALE_BLUE, PALE_GREY, RED, YELLOW
from .focus import FixedMark
from .labels import MONO, cell, font, row
from .naming import creation_was_recorded, last_name, name_of

CHARACTERS_PER_LINE = 36
BACKWARD_NODE, EARLIER_BACKWARD_NODE = "backward", "earlier_backward"
Attributes = dict[str, str]


@dataclass
class DotNode:
    rows: list[str]
    attrs: Attributes


@dataclass
class Arrow:
    flows: bool  # a gradient flows back along it
    attrs: Attributes = field(default_factory=dict)
    label: str = ""


@dataclass
class PairLayout:
    """What one half of a before-and-after pair needs to know about the other half."""

    width: int  # in characters
    twins: Mapping[Box, Box]
    changed: Collection[Box]  # lines near a mark that read differently there
    ids: Mapping[Box, str]  # twins share a node


def _endings(diagram: Diagram) -> dict[str, Backward]:
    both = {BACKWARD_NODE: diagram.backward, EARLIER_BACKWARD_NODE: diagram.drawn_earlier}
    return {name: backward for name, backward in both.items() if backward}


def ends_of(diagram: Diagram) -> dict[Box, str]:
    """Find boxes that share a node with `backward()`, as the sum in `(a + b).backward()` does."""
    ends = {}
    for name, backward in _endings(diagram).items():
        box = diagram.box_of.get(backward.loss)
        if box and not box.weights and box.site.place == backward.site.place:
            ends[box] = name
    return ends


class DotGraph:
    """The nodes and arrows of one picture. An `Annotator` then changes them, to add a mark."""

    def __init__(self, diagram: Diagram, half: PairLayout | None = None) -> None:
        self.diagram, self.half = diagram, half
        self.width = half.width if half else CHARACTERS_PER_LINE
        self.ids = dict(half.ids) if half else {b: f"box{n}" for n, b in enumerate(diagram.boxes)}
        self.ids |= ends_of(diagram)
        self.key: dict[str, None] = {}  # further lines for the legend
        self._marks = {diagram.box_of.get(m.value): m for _, m in diagram.marks if m.value}
        self._quoted = Counter(box.site.place for box in diagram.boxes if _is_a_line(box))
        self._fed = {w for box in diagram.boxes for w in box.weights - box.without_gradient}
        self.nodes = {self.ids[box]: DotNode(self._rows(box), _look(box)) for box in diagram.boxes}
        self.arrows = {
            (self.ids[start], self.ids[end]): Arrow(flows)
            for (start, end), flows in diagram.edges.items()
        }
        for name, backward in _endings(diagram).items():
            self._add_ending(name, backward)

    def node(self, box: Box) -> DotNode:
        return self.nodes[self.ids[box]]

    def quotes_its_line(self, box: Box) -> bool:
        if box.network is not None:  # the box below it may quote the same line
            return not (box.is_merged or box.site.place in self._quoted)
        return creation_was_recorded(box) if box.weight else not box.is_data

    def say(self, box: Box, text: str, colour: str = INK, bold: bool = False) -> None:
        rows = self.node(box).rows
        rows += [new for new in self.prose(text, colour, bold) if new not in rows]

    def rename(self, box: Box, title: str) -> None:
        self.node(box).rows[: len(self.title(name_of(box)))] = self.title(title)

    def drop_its_age(self, box: Box) -> None:
        """Remove the box's "computed earlier" line, for a mark that says more exactly why."""
        node = self.node(box)
        node.rows = [line for line in node.rows if line not in self._age(box)]

    def prose(self, text: str, colour: str, bold: bool = False) -> list[str]:
        return labels.prose(text, colour, self.width if bold else self.width + 2, bold)

    def title(self, text: str, colour: str = INK) -> list[str]:
        return [row(line, colour, True, size=12) for line in labels.wrapped(text, self.width)]

    def code(self, site: Site, colour: str = INK, most: int = 4, **attrs: str) -> list[str]:
        lines = labels.code_lines(site, self.width, most)
        return [cell(font(line, colour, face=MONO, size=10), **attrs) for line in lines]

    def quote(self, site: Site, colour: str = INK) -> list[str]:
        return [*self.code(site, colour), row(labels.place(site), GREY, size=9)]

    def _add_ending(self, name: str, backward: Backward) -> None:
        is_marked = any(site.place == backward.site.place for site, _ in self.diagram.marks)
        quote = self.code if self.half and not is_marked else self.quote
        rows = quote(backward.site)
        if backward.error:
            rows.append(row("raises an error", RED, bold=True))
        attrs = {"style": "rounded", "penwidth": "2", "color": RED if backward.error else INK}
        self.nodes[name] = DotNode(rows, attrs)
        for loss in backward.losses:
            box = self.diagram.box_of.get(loss)
            if box is not None and self.ids[box] != name:
                self.arrows[self.ids[box], name] = Arrow(loss.attached)

    def _rows(self, box: Box) -> list[str]:
        if box.is_data:
            return self.title(name_of(box))
        if box.stores:
            stored = sorted(box.stores, key=lambda value: value.serial)
            names = listing((value.name for value in stored), 3)
            return [*self.title(f"stored: {names}" if names else "stored"), *self._line(box)]
        rows = []
        if not _is_a_line(box):
            times = f" ({len(box.calls)} calls)" if len(box.calls) > 1 and not box.is_merged else ""
            rows += self.title(name_of(box) + times)
        if self.quotes_its_line(box):
            rows += self._line(box)
        if _is_a_line(box) and self._quoted[box.site.place] > 1 and not box.is_earlier:
            last = max(box.values, key=lambda value: value.serial)
            is_a_method = last.via.startswith("Distribution.")
            part = last.via.removeprefix("Distribution.") if is_a_method else last.op.name
            rows.append(row(f"up to {part}", GREY, size=10))  # tells the line's boxes apart
        if box.is_merged and any(call.outer for call in box.calls):
            rows += self.prose("one network, shared", BLUE)
        return rows + self._chain(box) + self._state(box) + self._age(box)

    def _line(self, box: Box) -> list[str]:
        """Return the rows that quote the box's line. In a pair, a changed line is yellow."""
        site, mark = self._site(box), self._marks.get(box)
        if self.half and box in self.half.changed:
            self.key["yellow: the change at the mark"] = None
            rows = self.code(site, bgcolor=YELLOW)
        else:
            rows = self.code(site, most=3 if self.half and mark is None else 4)
        is_at_fault = mark is not None and not isinstance(mark, FixedMark)
        small = [labels.place(site)] if is_at_fault or not self.half else []
        if site.function and site.source.startswith("return "):
            small.append(f"in {last_name(site.function)}()")
        return [*rows, row(" ".join(small), GREY, size=9)] if small else rows

    def _site(self, box: Box) -> Site:
        """Return the line to quote. For a buffer's own `stack`, that is the line that called it."""
        site, makers = box.site, [a for a, b in self.diagram.edges if b is box]
        if box.stores and site.caller and any(a.site.file == site.caller.file for a in makers):
            return site if any(a.site.file == site.file for a in makers) else site.caller
        return site

    def _chain(self, box: Box) -> list[str]:
        """Return numbered cells for the calls of a network that feeds itself, as an RNN does."""
        twin = self.half.twins.get(box) if self.half else None
        if not (box.chain_in_graph > 1 or (twin and twin.chain_in_graph > 1 and box.network)):
            return []
        if not box.in_graph:
            return [labels.chain(box.chain, GREY, "→")]
        rows = [labels.chain(box.chain_in_graph, BLUE, "→")]
        if box.is_earlier or self.diagram.backward is None:
            return rows + self.prose("each call holds on to the one before", BLUE)
        if box.chain_in_graph == 1:
            return rows + self.prose("the gradient goes back through 1 call only", BLUE, True)
        count = box.chain_in_graph
        how_many = f"all {count}" if count == len(box.calls) else count
        words = f"the gradient goes back in time, through {how_many} calls"
        return [*rows, row("◄" + "─" * 16, BLUE), *self.prose(words, BLUE, True)]

    def _state(self, box: Box) -> list[str]:
        rows = []
        if box.weights and box.without_gradient == box.weights:
            elsewhere = "" if self._fed.isdisjoint(box.weights) else " this way"
            rows += self.prose(f"gets no gradient{elsewhere}", INK)
        elif box.without_gradient:
            rows += self.prose(
                f"{len(box.without_gradient)} of {len(box.weights)} weights get no gradient", INK
            )
        if _is_a_line(box) and box.in_graph and any(map(_is_a_new_leaf, box.values)):
            colour = RED if any(mark.style == "cut" for mark in self._marks.values()) else INK
            rows += [row("NEW LEAF", colour, True), *self.prose("the gradient stops here", colour)]
        return rows

    def _age(self, box: Box) -> list[str]:
        where = f" in {last_name(box.site.function)}()" if box.site.function else ""
        return self.prose(f"computed earlier{where}, and kept", INK) if box.is_earlier else []


def _is_a_line(box: Box) -> bool:
    return box.network is None and box.weight is None and not box.is_data


def _is_a_new_leaf(value: Value) -> bool:
    return value.attached and value.weight is not None


def _look(box: Box) -> Attributes:
    if box.is_data:
        return {"style": "dashed", "color": GREY}
    if not box.weights:
        style, colour = ("rounded", INK) if box.in_graph else ("rounded,dashed", GREY)
        return {"style": style, "color": colour}
    if box.without_gradient == box.weights:
        return {"style": "filled,dashed", "color": GREY, "fillcolor": PALE_GREY}
    return {"style": "filled", "color": BLUE, "fillcolor": PALE_BLUE, "penwidth": "1.5"}
