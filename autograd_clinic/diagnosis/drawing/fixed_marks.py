"""Draws the green notes in the "After" half of a pair, where the "Before" half has red ones."""

from autograd_clinic.diagnosis.drawing.annotator import NUMBERS, Annotator
from autograd_clinic.diagnosis.drawing.colors import GREEN, INK, PALE_GREEN
from autograd_clinic.diagnosis.drawing.dot_graph import END
from autograd_clinic.diagnosis.drawing.focus import FixedMark
from autograd_clinic.diagnosis.drawing.labels import row
from autograd_clinic.diagnosis.drawing.naming import name_of
from autograd_clinic.diagnosis.facts.text import listing


class FixAnnotator(Annotator):
    """For each style, a green note. It appears only if the repaired run shows the difference."""

    colour, background = GREEN, PALE_GREEN

    def plain(self) -> None:
        """The line's box is shown, and nothing more is known about it."""

    def cut(self) -> None:
        if any(arrow.flows for arrow in self.exits().values()):
            self.note("NOT CUT", "the gradient gets through")
            self.insert_on_arrows()

    def leak(self) -> None:
        exits = self.exits().values()
        if exits and not any(arrow.flows for arrow in exits):
            self.note("A CONSTANT", "no gradient flows back")
            self.insert_on_arrows()

    def stale(self) -> None:
        value, backward = self.mark.value, self.diagram.backward
        if value is None or backward is None or not (exits := self.exits().values()):
            return
        if not any(arrow.flows for arrow in exits):
            self.note("NO GRAPH IS KEPT", "only the numbers are used")
            self.insert_on_arrows()
        elif self.box and not self.box.is_earlier and value.first_pass is backward:
            self.note("FRESH GRAPH", "built for this pass")
            self.insert_on_arrows()

    def write(self) -> None:
        step, backward = self.mark.write, self.diagram.backward
        if backward is None or backward.error or backward.overwritten or not self.targets():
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
                    f"makes it version {after}" if after != before else "changes it",
                    GREEN,
                ),
            )
            self.note("THE STEP COMES LAST", more=[row(step.weight.name, GREEN), *events])
            self.dot.nodes[END].rows.insert(0, row(NUMBERS[1], INK, bold=True))
        self.point_at()

    def shapes(self) -> None:
        value = self.mark.value
        if self.box and value and len(value.parents) > 1:
            is_alike = len({tuple(parent.shape) for parent in value.parents[:2]}) == 1
            self.draw_shapes("SAME SHAPES" if is_alike else "SHAPES", value)

    def non_finite(self) -> None:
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
        self.insert_on_arrows()

    def copy(self) -> None:
        box, backward = self.box, self.diagram.backward
        if box and box.weight and backward and box.weights <= backward.applied:
            self.note("NO OLD COPY", "the loss reads the weight that moves")
            self.show_optimizers(box)
            self.insert_on_arrows()

    def alias(self) -> None:
        boxes = {box.network: box for box in self.targets() if box.network}
        weights = [weight for network in boxes for weight in network.weights]
        if len(boxes) > 1 and len(set(weights)) == len(weights):
            names = listing(sorted(map(name_of, boxes.values())), 3)
            count = "TWO" if len(boxes) == 2 else len(boxes)
            self.note(f"{count} NETWORKS", f"{names} each have their own weights")
            self.point_at(boxes.values())
