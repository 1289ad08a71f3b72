"""The strokes that marks are made of: a note, its place on the arrows, and coloured paths."""

from collections.abc import Iterable

from autograd_clinic.diagnosis.drawing import labels
from autograd_clinic.diagnosis.drawing.boxes import Box
from autograd_clinic.diagnosis.drawing.focus import Counterpart
from autograd_clinic.diagnosis.drawing.inks import BLUE, GREEN, INK, PALE_GREEN, PALE_RED, RED
from autograd_clinic.diagnosis.drawing.labels import cell, font, row
from autograd_clinic.diagnosis.drawing.naming import shape_of
from autograd_clinic.diagnosis.drawing.sketch import CHARACTERS_PER_LINE, Arrow, Node, Sketch
from autograd_clinic.diagnosis.facts.graph import Value
from autograd_clinic.diagnosis.facts.marks import Mark
from autograd_clinic.diagnosis.facts.operations import Op
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.facts.text import counted
from autograd_clinic.diagnosis.facts.walks import graph_of, walk

MOST_TARGETS = 4
NUMBERS = ("(1)", "(2)", "(3)", "(4)")


class Pen:
    """Draws one mark: a fault in red, or its counterpart in green."""

    def __init__(self, sketch: Sketch, name: str, site: Site, mark: Mark) -> None:
        self.sketch, self.name, self.site, self.mark = sketch, name, site, mark
        self.diagram = sketch.diagram
        self.box = self.diagram.box_of.get(mark.value) if mark.value else None
        self.colour = GREEN if isinstance(mark, Counterpart) else RED
        self.stroke = {"color": self.colour, "penwidth": "2.2"}

    def note(self, title: str, *words: str, more: Iterable[str] = (), quote: bool = True) -> None:
        sketch, box, colour = self.sketch, self.box, self.colour
        rows = sketch.prose(title, colour, bold=True)
        is_quoted = box and sketch.quotes_its_line(box) and box.site.place == self.site.place
        if colour == RED and quote and not is_quoted:
            rows += sketch.quote(self.site, RED)
        rows += [line for text in words for line in sketch.prose(text, colour)]
        pale = PALE_RED if colour == RED else PALE_GREEN
        look = {"shape": "note", "style": "filled", "fillcolor": pale, **self.stroke}
        sketch.nodes[self.name] = Node([*rows, *more], look)

    def point_at(self, boxes: Iterable[Box] | None = None) -> None:
        """By default at the value's box, or else at those of the mark's weights."""
        for box in (self.targets() if boxes is None else list(boxes))[:MOST_TARGETS]:
            self.sketch.node(box).look |= self.stroke
            pointer = Arrow(True, self.stroke | {"arrowhead": "none", "penwidth": "1"})
            self.sketch.arrows[self.name, self.sketch.ids[box]] = pointer

    def targets(self) -> list[Box]:
        if self.box is not None:
            return [self.box]
        return [box for box in self.diagram.boxes if box.weights & self.mark.weights]

    def exits(self) -> dict[str, Arrow]:
        """The arrows that carry the marked value, or something made from it, by where they end."""
        box, value, sketch = self.box, self.mark.value, self.sketch
        if box is None or value is None:
            return {}
        inputs, carried = self.diagram.inputs, {value}
        for other in sorted(box.values, key=lambda other: other.serial):
            # The calls of one line are alike, so a mark on one stands for all.
            is_alike = other.site is value.site and other.op is value.op
            if is_alike or not carried.isdisjoint(inputs[other]):
                carried.add(other)
        exits = {}
        for end in self.diagram.boxes:
            readers = [v for v in end.values if not carried.isdisjoint(inputs[v])]
            # Where the value would be detached anyway, a cut takes nothing away.
            if self.mark.style == "cut" and all(v.is_a(Op.DETACH) for v in readers):
                continue
            if readers and (arrow := sketch.arrows.get((sketch.ids[box], sketch.ids[end]))):
                exits[sketch.ids[end]] = arrow
        return exits

    def interpose(self, **look: str) -> list[Arrow]:
        """Lead the value's arrows through the note, and return those that come out of it."""
        exits, arrows = self.exits(), self.sketch.arrows
        if self.box is None or not exits:
            self.point_at()
            return []
        start, flows = self.sketch.ids[self.box], any(arrow.flows for arrow in exits.values())
        head = {} if "dir" in look else {"arrowhead": "none"}
        arrows[start, self.name] = Arrow(flows, self.stroke | look | head)
        for end, arrow in exits.items():
            arrows[self.name, end] = arrows.pop((start, end))
            arrow.look |= self.stroke | (look if arrow.flows == flows else {})
        return list(exits.values())

    def behind(self, *values: Value) -> list[Box]:
        """The boxes that a gradient reaches from these values."""
        box_of = self.diagram.box_of
        return list(dict.fromkeys(box_of[v] for v in graph_of(*values) if v in box_of))

    def arrows_among(self, starts: Iterable[Box], ends: Iterable[Box]) -> list[Arrow]:
        ids = self.sketch.ids
        first, second = {ids[box] for box in starts}, {ids[box] for box in ends}
        return [
            a for (start, end), a in self.sketch.arrows.items() if start in first and end in second
        ]

    def label_shapes(self, line: list[Value]) -> None:
        """Write on each arrow into the marked line the shape that arrives by it."""
        box, box_of = self.box, self.diagram.box_of
        assert box is not None
        for parent in dict.fromkeys(p for value in line for p in value.parents):
            if box_of.get(parent) is not box:
                hidden = walk([parent], lambda v: () if v in box_of else v.parents[:1])
                for arrow in self.arrows_among([box_of[v] for v in hidden if v in box_of], [box]):
                    arrow.label = shape_of(parent)
                    arrow.look |= self.stroke

    def events(self, *events: tuple[Site | str, str, str]) -> list[str]:
        """A numbered list of what ran, what it did, and in which colour to say that."""
        rows = []
        for number, (what, effect, colour) in zip(NUMBERS, events):
            if isinstance(what, Site):
                code = labels.code_lines(what, CHARACTERS_PER_LINE + 4, 2)
                lines = [font(line, INK, face=labels.MONO, size=10) for line in code]
            else:
                lines = [font(what, INK)]
            if effect:
                lines.append(font(effect, colour, bold=True))
            for index, line in enumerate(lines):
                badge = cell(font("" if index else number, INK, bold=True), width=24)
                rows.append(badge + cell(line, align="left"))
        return [cell(labels.table(rows, padding=0))]

    def show_optimizers(self, box: Box) -> None:
        """The optimizers that hold a weight, and the number that they have brought it to."""
        sketch = self.sketch
        holders = dict.fromkeys(
            o for value in box.values if value.weight for o in value.weight.optimizers
        )
        for index, optimizer in enumerate([o for o in holders if o.steps][:2]):
            rows = [*sketch.title(optimizer.name), row("the optimizer", INK)]
            sketch.nodes[f"optimizer{index}"] = Node(rows, {"color": INK, "peripheries": "2"})
            look = {"color": INK, "arrowhead": "empty", "penwidth": "1"}
            sketch.arrows[f"optimizer{index}", sketch.ids[box]] = Arrow(True, look, "moves")
            if len(box.weights) == 1 and box.weight and box.weight.number is not None:
                steps = counted(optimizer.steps, "step")
                sketch.say(box, f"is {box.weight.number:.3g} after {steps}", BLUE, True)
