"""Draws the red note of a finding, and colours the boxes and arrows that it is about."""

import math

from ..facts.graph import Backward, Value, Write
from ..facts.operations import Op
from ..facts.sites import Site
from ..facts.text import listing
from ..facts.walks import graph_of, weights_in
from . import labels
from .annotator import EVENT_LABELS, Annotator
from .boxes import Box
from .colors import GREY, INK, PALE_RED, RED
from .dot_graph import BACKWARD_NODE, EARLIER_BACKWARD_NODE
from .labels import row
from .naming import assigned_name, last_name, name_of, name_of_value, what_cuts

BACKWARDS = "red arrow that points up: the way that a harmful gradient takes"


class FaultAnnotator(Annotator):
    """Has a method for each `MarkStyle`, which `Annotator.draw` calls by its name."""

    colour, background = RED, PALE_RED

    def plain(self) -> None:
        self.note(self.mark.title, more=labels.evidence(self.mark.rows, INK, RED))
        self.point_at()

    def cut(self) -> None:
        cause = what_cuts(self.mark.value) if self.mark.value else ""
        self.note(f"{self.mark.title} by {cause}" if cause else self.mark.title)
        self.route_through_note(style="dashed")

    def leak(self) -> None:
        """Colour the arrows along which a gradient wrongly flows back."""
        behind = self.behind(self.mark.value) if self.mark.value else []
        flowing = {end for end, arrow in self.outgoing().items() if arrow.flows}
        ends = [box for box in self.diagram.boxes if self.dot.ids[box] in flowing]
        source = listing((assigned_name(box.site) for box in ends if not box.weights), 3)
        networks = listing((name_of(box) for box in behind if box.weights & self.mark.weights), 3)
        gradient = f"the gradient of {source}" if source else "the gradient"
        self.note(self.mark.title, f"{gradient} flows into {networks}" if networks else "")
        self.route_through_note(dir="back")
        for arrow in self.arrows_among(behind, behind):
            if arrow.flows:
                arrow.attrs |= self.stroke | {"dir": "back"}
        self.dot.key[BACKWARDS] = None

    def stale(self) -> None:
        """Colour the old part of the graph, and say what freed or outdated it."""
        mark, dot, backward = self.mark, self.dot, self.diagram.backward
        if mark.value is None or backward is None:
            return self.plain()
        old = [box for box in self.behind(mark.value) if box.weight is None]
        first = mark.value.first_pass
        if backward.found_freed and first is not None and first is not backward:
            freed = f"backward pass {first.index + 1} freed it,"
            self.note(mark.title, freed, f"pass {backward.index + 1} needs it again")
            for box in old:
                dot.drop_its_age(box)
                dot.say(box, "FREED", RED, bold=True)
                style = "dashed" if box.weights else "rounded,dashed"
                dot.node(box).attrs |= {"color": RED, "style": style}
        elif mark.write is not None:
            change = dot.prose(f"has changed {_changed(mark.write)} since then", RED)
            self.note(mark.title, more=[*dot.code(mark.write.site, RED), *change])
        else:
            self.note(mark.title, "this update goes back into an old graph")
        attrs = {"style": "dashed"} if backward.error else {}
        stores = [box for box in self.diagram.boxes if box.stores]
        self.route_through_note(**attrs)
        for arrow in [*self.arrows_among(old, old), *self.arrows_among(stores, self.diagram.boxes)]:
            if arrow.flows:
                arrow.attrs |= self.stroke | attrs

    def write(self) -> None:
        """List the forward pass, the write and the backward pass, in the order that they ran."""
        mark, dot, backward = self.mark, self.dot, self.diagram.backward
        if mark.write is None or backward is None:
            return self.plain()
        saves, makes, wants = "saves it", "changes it", "needs it as it was"
        versions, own = backward.versions, mark.write.versions
        # PyTorch's error is about the first changed tensor that it met, which may be another one.
        if versions and (own is None or own[0] == versions[0]):
            wanted, found = versions
            saves, wants = f"saves version {wanted}", f"wants version {wanted}, finds {found}"
            if own or found == wanted + 1:
                makes = f"makes it version {own[1] if own else found}"
        earlier = self.diagram.earlier
        events: list[tuple[Site | str, str, str]] = [("the forward pass", saves, INK)]
        events += [(earlier.site, "", INK)] if earlier else []
        events += [(mark.write.site, makes, RED), (backward.site, wants, RED)]
        rows = [row(_changed(mark.write), RED), *self.events(*events)]
        where = f"{EVENT_LABELS[len(events) - 2]} is at {labels.place(mark.write.site)}"
        rows.append(row(where, GREY, size=9))
        self.note(mark.title, more=rows, quote=False)
        self.point_at()
        numbers = EVENT_LABELS[1], EVENT_LABELS[len(events) - 1]
        for name, number in zip((EARLIER_BACKWARD_NODE, BACKWARD_NODE), numbers):
            if name in dot.nodes:
                dot.nodes[name].rows.insert(0, row(number, INK, bold=True))

    def shapes(self) -> None:
        if self.box is None or self.mark.value is None:
            return self.plain()
        self.draw_shapes(self.mark.title, self.mark.value)

    def non_finite(self) -> None:
        """Colour the path of a NaN or an infinity, to the loss and to the weights."""
        origin, diagram = self.mark.value, self.diagram
        if origin is None or self.box is None:
            return self.plain()
        words = ""
        if origin.non_finite_from is None:
            words = f"the slope of {origin.op.name}() is not finite here"
        elif origin.parents:
            is_alone = origin.is_a(Op.SPREAD) and origin.parents[0].shape[:1] == (1,)
            verb = "of 1 sample is" if is_alone else "gives"
            words = f"{origin.op.name}() {verb} {_number(origin)}"
        self.note(self.mark.title, words)
        self.describe_data()
        if spoiled := [value for value in diagram.box_of if value.non_finite_from is origin]:
            self._mark_path_to_loss(spoiled)
            self.route_through_note()
        else:
            self.point_at()
        if diagram.backward is not None:
            number = "NaN" if origin.is_nan else "non-finite"
            self._mark_path_to_weights(diagram.backward, self.behind(origin, *spoiled), number)

    def _mark_path_to_loss(self, spoiled: list[Value]) -> None:
        dot, diagram = self.dot, self.diagram
        nodes = {value: dot.ids[diagram.box_of[value]] for value in spoiled}
        uses = [(p, nodes[value]) for value in spoiled for p in diagram.inputs[value] if p in nodes]
        if diagram.backward is not None:
            uses += [(loss, BACKWARD_NODE) for loss in diagram.backward.losses if loss in nodes]
        for name in nodes.values():
            dot.nodes[name].attrs["color"] = RED
        for value, user in uses:
            if arrow := dot.arrows.get((nodes[value], user)):
                arrow.attrs |= self.stroke
                arrow.label = _number(value)

    def _mark_path_to_weights(self, backward: Backward, behind: list[Box], number: str) -> None:
        dot = self.dot
        way = [box for box in behind if backward.spoiled & weights_in(graph_of(*box.values))]
        for arrow in self.arrows_among(way, way):
            if arrow.flows and not arrow.label:
                arrow.attrs |= self.stroke | {"dir": "back"}
                dot.key[BACKWARDS] = None
        for box in way:
            if hit := (box.weights - box.without_gradient) & backward.spoiled:
                dot.node(box).attrs |= self.stroke | {"fillcolor": PALE_RED}
                dot.say(box, f"gets a {number} gradient", RED, bold=True)
                if hit & backward.applied:
                    dot.say(box, "the step spoils its weights", RED)

    def copy(self) -> None:
        """Show the optimizer, the original weight that it moves, and the copy that stays."""
        value, backward = self.mark.value, self.diagram.backward
        if value is None or self.box is None or backward is None:
            return self.plain()
        self.note(self.mark.title, "the loss reads the copy")
        name = last_name(name_of_value(value))
        self.dot.drop_its_age(self.box)
        title = f"{name}: the copy" if name else "the copy"
        self.dot.node(self.box).rows[:0] = self.dot.title(title, RED)
        if value in backward.copies:
            self.dot.say(self.box, f"is still {backward.copies[value]:.3g}", RED, bold=True)
        for box in self.behind(value):
            if box.weight is not None:
                self.dot.rename(box, f"{last_name(name_of(box))}: the original")
                self.show_optimizers(box)
                for arrow in self.arrows_among([box], [self.box]):
                    arrow.label = "copied once"
        self.route_through_note()

    def alias(self) -> None:
        names, boxes = self.mark.names, self.marked_boxes()
        self.note(self.mark.title)
        self.point_at(boxes)
        for box in boxes if names else ():
            if box.network is not None:
                count = "two" if len(names) == 2 else len(names)
                self.dot.rename(box, " = ".join(names[:3]))
                self.dot.say(box, f"ONE network, {count} names", RED, bold=True)


def _changed(change: Write) -> str:
    return change.weight.name if change.weight and change.weight.name else "a saved tensor"


def _number(value: Value) -> str:
    if value.is_nan:
        return "NaN"
    return "-inf" if value.bounds and value.bounds[1] < math.inf else "inf"
