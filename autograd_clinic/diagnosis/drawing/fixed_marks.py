"""Draws the green notes in the "After" half of a before-and-after picture."""

from ..facts.text import listing
from .annotator import EVENT_LABELS, Annotator
from .colors import GREEN, INK, PALE_GREEN
from .dot_graph import BACKWARD_NODE
from .focus import FixedMark
from .labels import row
from .naming import name_of


class FixAnnotator(Annotator):
    """Has a method for each `MarkStyle`, which `Annotator.draw` calls by its name."""

    colour, background = GREEN, PALE_GREEN

    def plain(self) -> None:
        """Draw nothing. We cannot tell from the graph whether this fault is gone."""

    def cut(self) -> None:
        """The graph was cut here. Say so if a gradient now gets through."""
        if any(arrow.flows for arrow in self.outgoing().values()):
            self.note("NOT CUT", "the gradient gets through")
            self.route_through_note()

    def leak(self) -> None:
        """A gradient leaked through here. Say so if the value is now a constant."""
        outgoing = self.outgoing().values()
        if outgoing and not any(arrow.flows for arrow in outgoing):
            self.note("A CONSTANT", "no gradient flows back")
            self.route_through_note()

    def stale(self) -> None:
        """An old graph was reused here. Say so if it is now detached, or built anew."""
        value, backward = self.mark.value, self.diagram.backward
        if value is None or backward is None or not (outgoing := self.outgoing().values()):
            return
        if not any(arrow.flows for arrow in outgoing):
            self.note("NO GRAPH IS KEPT", "only the numbers are used")
            self.route_through_note()
        elif self.box and not self.box.is_earlier and value.first_pass is backward:
            self.note("FRESH GRAPH", "built for this pass")
            self.route_through_note()

    def write(self) -> None:
        """A saved tensor was overwritten. If none is now, show the new order of events."""
        step, backward = self.mark.write, self.diagram.backward
        if backward is None or backward.error or backward.overwritten or not self.marked_boxes():
            return
        if step is None or step.weight is None or step.versions is None:
            self.note("NOT OVERWRITTEN", "backward finds what the forward pass saved")
        else:
            before, after = step.versions
            events = self.events(
                ("the forward pass", f"saves version {before}", INK),
                (backward.site, f"wants version {before}, finds {before}", GREEN),
                (
                    step.site,
                    "changes it" if after == before else f"makes it version {after}",
                    GREEN,
                ),
            )
            self.note("THE STEP COMES LAST", more=[row(step.weight.name, GREEN), *events])
            self.dot.nodes[BACKWARD_NODE].rows.insert(0, row(EVENT_LABELS[1], INK, bold=True))
        self.point_at()

    def shapes(self) -> None:
        """Two shapes broadcast here. Show the shapes that meet now."""
        value = self.mark.value
        if self.box and value and len(value.parents) > 1:
            is_alike = len({tuple(parent.shape) for parent in value.parents[:2]}) == 1
            self.draw_shapes("SAME SHAPES" if is_alike else "SHAPES", value)

    def non_finite(self) -> None:
        """A NaN began here. Say so if the loss and the gradients are now finite."""
        mark, backward = self.mark, self.diagram.backward
        assert isinstance(mark, FixedMark)
        if backward is None or backward.loss.non_finite_from or backward.non_finite_gradient:
            return
        self.describe_data()
        words = "loss and gradients are finite"
        if mark.skipped is not None:
            line = [*self.dot.code(mark.skipped, GREEN), *self.dot.prose(words, GREEN)]
            self.note("SKIPPED THIS TIME", more=line)
        elif self.box is not None:
            self.note("FINITE", words)
        else:
            return
        self.route_through_note()

    def copy(self) -> None:
        """The loss read a one-time copy. Say so if it now reads the weight that is stepped."""
        box, backward = self.box, self.diagram.backward
        if box and box.weight and backward and box.weights <= backward.applied:
            self.note("NO OLD COPY", "the loss reads the weight that is updated")
            self.show_optimizers(box)
            self.route_through_note()

    def alias(self) -> None:
        """Two names had one network. Say so if each now has its own weights."""
        boxes = {box.network: box for box in self.marked_boxes() if box.network}
        weights = [weight for network in boxes for weight in network.weights]
        if len(boxes) > 1 and len(set(weights)) == len(weights):
            names = listing(sorted(map(name_of, boxes.values())), 3)
            count = "TWO" if len(boxes) == 2 else len(boxes)
            self.note(f"{count} NETWORKS", f"{names} each have their own weights")
            self.point_at(boxes.values())
