"""Draws, in a repaired run, the counterpart of a mark. Each note says only what that run shows."""

from collections.abc import Callable

from autograd_clinic.diagnosis.drawing.focus import Counterpart
from autograd_clinic.diagnosis.drawing.inks import GREEN, INK
from autograd_clinic.diagnosis.drawing.labels import row
from autograd_clinic.diagnosis.drawing.naming import name_of
from autograd_clinic.diagnosis.drawing.notes import describe_data, draw_shapes
from autograd_clinic.diagnosis.drawing.pen import NUMBERS, Pen
from autograd_clinic.diagnosis.drawing.sketch import END
from autograd_clinic.diagnosis.facts.marks import Style
from autograd_clinic.diagnosis.facts.text import listing


def cut(pen: Pen) -> None:
    if any(arrow.flows for arrow in pen.exits().values()):
        pen.note("NOT CUT", "the gradient gets through")
        pen.interpose()


def leak(pen: Pen) -> None:
    exits = pen.exits().values()
    if exits and not any(arrow.flows for arrow in exits):
        pen.note("A CONSTANT", "no gradient flows back")
        pen.interpose()


def stale(pen: Pen) -> None:
    value, backward = pen.mark.value, pen.diagram.backward
    if value is None or backward is None or not (exits := pen.exits().values()):
        return
    if not any(arrow.flows for arrow in exits):
        pen.note("NO GRAPH IS KEPT", "only the numbers are used")
        pen.interpose()
    elif pen.box and not pen.box.is_earlier and value.first_pass is backward:
        pen.note("FRESH GRAPH", "built for this pass")
        pen.interpose()


def write(pen: Pen) -> None:
    step, backward = pen.mark.write, pen.diagram.backward
    if backward is None or backward.error or backward.overwritten or not pen.targets():
        return
    if step is None or step.weight is None or step.versions is None:
        pen.note("NOT OVERWRITTEN", "backward finds what the forward pass saved")
    else:
        before, after = step.versions
        events = pen.events(
            ("the forward pass", f"saves version {before}", INK),
            (backward.site, f"wants version {before}, finds {before}", GREEN),
            (step.site, f"makes it version {after}" if after != before else "changes it", GREEN),
        )
        pen.note("THE STEP COMES LAST", more=[row(step.weight.name, GREEN), *events])
        pen.sketch.nodes[END].rows.insert(0, row(NUMBERS[1], INK, bold=True))
    pen.point_at()


def shapes(pen: Pen) -> None:
    value = pen.mark.value
    if pen.box and value and len(value.parents) > 1:
        is_alike = len({tuple(parent.shape) for parent in value.parents[:2]}) == 1
        draw_shapes(pen, "SAME SHAPES" if is_alike else "SHAPES", value)


def spread(pen: Pen) -> None:
    mark, backward = pen.mark, pen.diagram.backward
    assert isinstance(mark, Counterpart)
    if backward is None or backward.loss.non_finite_from or backward.non_finite_gradient:
        return
    describe_data(pen)
    words = "loss and gradients are finite"
    if mark.skipped is not None:
        line = [*pen.sketch.code(mark.skipped, GREEN), *pen.sketch.prose(words, GREEN)]
        pen.note("SKIPPED THIS TIME", more=line)
    elif pen.box is not None:
        pen.note("FINITE", words)
    else:
        return
    pen.interpose()


def copy(pen: Pen) -> None:
    box, backward = pen.box, pen.diagram.backward
    if box and box.weight and backward and box.weights <= backward.applied:
        pen.note("NO OLD COPY", "the loss reads the weight that moves")
        pen.show_optimizers(box)
        pen.interpose()


def alias(pen: Pen) -> None:
    boxes = {box.network: box for box in pen.targets() if box.network}
    weights = [weight for network in boxes for weight in network.weights]
    if len(boxes) > 1 and len(set(weights)) == len(weights):
        names = listing(sorted(map(name_of, boxes.values())), 3)
        count = "TWO" if len(boxes) == 2 else len(boxes)
        pen.note(f"{count} NETWORKS", f"{names} each have their own weights")
        pen.point_at(boxes.values())


STYLES: dict[Style, Callable[[Pen], None]] = {
    "box": lambda pen: None,  # the line's box is shown, and nothing more is known
    "cut": cut,
    "leak": leak,
    "stale": stale,
    "write": write,
    "shapes": shapes,
    "spread": spread,
    "copy": copy,
    "alias": alias,
}
