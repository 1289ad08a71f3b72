"""Draws a fault, in the way that its mark's style asks for."""

import math
from collections.abc import Callable
from itertools import zip_longest

from autograd_clinic.diagnosis.drawing import labels
from autograd_clinic.diagnosis.drawing.boxes import Box
from autograd_clinic.diagnosis.drawing.focus import line_and_operands
from autograd_clinic.diagnosis.drawing.inks import GREY, INK, PALE_RED, RED
from autograd_clinic.diagnosis.drawing.labels import row
from autograd_clinic.diagnosis.drawing.naming import (
    assigned,
    ending,
    name_of,
    name_of_value,
    shape_of,
    what_cuts,
)
from autograd_clinic.diagnosis.drawing.pen import NUMBERS, Pen
from autograd_clinic.diagnosis.drawing.sketch import EARLIER_END, END
from autograd_clinic.diagnosis.facts.graph import Backward, Value, Write
from autograd_clinic.diagnosis.facts.marks import Style
from autograd_clinic.diagnosis.facts.operations import Op
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.facts.text import listing
from autograd_clinic.diagnosis.facts.walks import graph_of, weights_in

BACKWARDS = "red arrow that points up: the way that a harmful gradient takes"


def plain(pen: Pen) -> None:
    pen.note(pen.mark.title, more=labels.evidence(pen.mark.rows, INK, RED))
    pen.point_at()


def cut(pen: Pen) -> None:
    cause = what_cuts(pen.mark.value) if pen.mark.value else ""
    pen.note(f"{pen.mark.title} by {cause}" if cause else pen.mark.title)
    pen.interpose(style="dashed")


def leak(pen: Pen) -> None:
    behind = pen.behind(pen.mark.value) if pen.mark.value else []
    flowing = {end for end, arrow in pen.exits().items() if arrow.flows}
    ends = [box for box in pen.diagram.boxes if pen.sketch.ids[box] in flowing]
    source = listing((assigned(box.site) for box in ends if not box.weights), 3)
    networks = listing((name_of(box) for box in behind if box.weights & pen.mark.weights), 3)
    gradient = f"the gradient of {source}" if source else "the gradient"
    pen.note(pen.mark.title, f"{gradient} flows into {networks}" if networks else "")
    pen.interpose(dir="back")
    for arrow in pen.arrows_among(behind, behind):
        if arrow.flows:
            arrow.look |= pen.stroke | {"dir": "back"}
    pen.sketch.key[BACKWARDS] = None


def stale(pen: Pen) -> None:
    mark, sketch, backward = pen.mark, pen.sketch, pen.diagram.backward
    if mark.value is None or backward is None:
        return plain(pen)
    old = [box for box in pen.behind(mark.value) if box.weight is None]
    first = mark.value.first_pass
    if backward.found_freed and first is not None and first is not backward:
        freed = f"backward pass {first.index + 1} freed it,"
        pen.note(mark.title, freed, f"pass {backward.index + 1} needs it again")
        for box in old:
            sketch.drop_its_age(box)
            sketch.say(box, "FREED", RED, bold=True)
            sketch.node(box).look |= {
                "color": RED,
                "style": "dashed" if box.weights else "rounded,dashed",
            }
    elif mark.write is not None:
        change = sketch.prose(f"has changed {_changed(mark.write)} since then", RED)
        pen.note(mark.title, more=[*sketch.code(mark.write.site, RED), *change])
    else:
        pen.note(mark.title, "this update goes back into an old graph")
    look = {"style": "dashed"} if backward.error else {}
    stores = [box for box in pen.diagram.boxes if box.stores]
    pen.interpose(**look)
    for arrow in [*pen.arrows_among(old, old), *pen.arrows_among(stores, pen.diagram.boxes)]:
        if arrow.flows:
            arrow.look |= pen.stroke | look


def write(pen: Pen) -> None:
    mark, sketch, backward = pen.mark, pen.sketch, pen.diagram.backward
    if mark.write is None or backward is None:
        return plain(pen)
    saves, makes, wants = "saves it", "changes it", "needs it as it was"
    versions, own = backward.versions, mark.write.versions
    # PyTorch's error is about the first changed tensor that it met, which may be another one.
    if versions and (own is None or own[0] == versions[0]):
        wanted, found = versions
        saves, wants = f"saves version {wanted}", f"wants version {wanted}, finds {found}"
        if own or found == wanted + 1:
            makes = f"makes it version {own[1] if own else found}"
    earlier = pen.diagram.earlier
    events: list[tuple[Site | str, str, str]] = [("the forward pass", saves, INK)]
    events += [(earlier.site, "", INK)] if earlier else []
    events += [(mark.write.site, makes, RED), (backward.site, wants, RED)]
    rows = [row(_changed(mark.write), RED), *pen.events(*events)]
    where = f"{NUMBERS[len(events) - 2]} is at {labels.place(mark.write.site)}"
    rows.append(row(where, GREY, size=9))
    pen.note(mark.title, more=rows, quote=False)
    pen.point_at()
    for name, number in ((EARLIER_END, NUMBERS[1]), (END, NUMBERS[len(events) - 1])):
        if name in sketch.nodes:
            sketch.nodes[name].rows.insert(0, row(number, INK, bold=True))


def shapes(pen: Pen) -> None:
    if pen.box is None or pen.mark.value is None:
        return plain(pen)
    draw_shapes(pen, pen.mark.title, pen.mark.value)


def draw_shapes(pen: Pen, title: str, value: Value) -> None:
    operands = [*value.parents[:2], *filter(None, [value.broadcast_with])]
    # A loss such as `mse_loss` broadcasts and reduces in one operation.
    sizes = zip_longest(*(reversed(operand.shape) for operand in operands), fillvalue=1)
    shape = tuple(map(max, sizes))[::-1]
    words = f"{' with '.join(map(shape_of, operands))} gives {list(shape)}"
    pen.note(title, more=[row(words, pen.colour), *labels.grid(shape, pen.colour)])
    pen.label_shapes(line_and_operands(value)[0])
    assert pen.box is not None
    result = max(pen.box.values, key=lambda other: other.serial)
    for arrow in pen.interpose():
        arrow.label = shape_of(result) if result.shape else ""


def spread(pen: Pen) -> None:
    origin, diagram = pen.mark.value, pen.diagram
    if origin is None or pen.box is None:
        return plain(pen)
    words = ""
    if origin.non_finite_from is None:
        words = f"the slope of {origin.op.name}() is not finite here"
    elif origin.parents:
        is_alone = origin.is_a(Op.SPREAD) and origin.parents[0].shape[:1] == (1,)
        words = f"{origin.op.name}() {'of 1 sample is' if is_alone else 'gives'} {_number(origin)}"
    pen.note(pen.mark.title, words)
    describe_data(pen)
    if spoiled := [value for value in diagram.box_of if value.non_finite_from is origin]:
        _spread_to_the_loss(pen, spoiled)
        pen.interpose()
    else:
        pen.point_at()
    if diagram.backward is not None:
        number = "NaN" if origin.is_nan else "non-finite"
        _spread_to_the_weights(pen, diagram.backward, pen.behind(origin, *spoiled), number)


def _spread_to_the_loss(pen: Pen, spoiled: list[Value]) -> None:
    sketch, diagram = pen.sketch, pen.diagram
    nodes = {value: sketch.ids[diagram.box_of[value]] for value in spoiled}
    uses = [(p, nodes[value]) for value in spoiled for p in diagram.inputs[value] if p in nodes]
    if diagram.backward is not None:
        uses += [(loss, END) for loss in diagram.backward.losses if loss in nodes]
    for name in nodes.values():
        sketch.nodes[name].look["color"] = RED
    for value, user in uses:
        if arrow := sketch.arrows.get((nodes[value], user)):
            arrow.look |= pen.stroke
            arrow.label = _number(value)


def _spread_to_the_weights(pen: Pen, backward: Backward, behind: list[Box], number: str) -> None:
    sketch = pen.sketch
    way = [box for box in behind if backward.spoiled & weights_in(graph_of(*box.values))]
    for arrow in pen.arrows_among(way, way):
        if arrow.flows and not arrow.label:
            arrow.look |= pen.stroke | {"dir": "back"}
            sketch.key[BACKWARDS] = None
    for box in way:
        if hit := (box.weights - box.starved) & backward.spoiled:
            sketch.node(box).look |= pen.stroke | {"fillcolor": PALE_RED}
            sketch.say(box, f"gets a {number} gradient", RED, bold=True)
            if hit & backward.applied:
                sketch.say(box, "the step spoils its weights", RED)


def describe_data(pen: Pen) -> None:
    for box in pen.diagram.boxes:
        if box.is_data:
            value = box.values[0]
            is_alone = value.is_float and value.shape[:1] == (1,)
            shape = f"shape {shape_of(value)}"
            pen.sketch.say(box, f"1 sample: {shape}" if is_alone else shape)


def copy(pen: Pen) -> None:
    value, backward = pen.mark.value, pen.diagram.backward
    if value is None or pen.box is None or backward is None:
        return plain(pen)
    pen.note(pen.mark.title, "the loss reads the copy")
    name = ending(name_of_value(value))
    pen.sketch.drop_its_age(pen.box)
    pen.sketch.node(pen.box).rows[:0] = pen.sketch.title(
        f"{name}: the copy" if name else "the copy", RED
    )
    if value in backward.copies:
        pen.sketch.say(pen.box, f"is still {backward.copies[value]:.3g}", RED, bold=True)
    for box in pen.behind(value):
        if box.weight is not None:
            pen.sketch.rename(box, f"{ending(name_of(box))}: the original")
            pen.show_optimizers(box)
            for arrow in pen.arrows_among([box], [pen.box]):
                arrow.label = "copied once"
    pen.interpose()


def alias(pen: Pen) -> None:
    names, boxes = pen.mark.names, pen.targets()
    pen.note(pen.mark.title)
    pen.point_at(boxes)
    for box in boxes if names else ():
        if box.network is not None:
            count = "two" if len(names) == 2 else len(names)
            pen.sketch.rename(box, " = ".join(names[:3]))
            pen.sketch.say(box, f"ONE network, {count} names", RED, bold=True)


def _changed(change: Write) -> str:
    return change.weight.name if change.weight and change.weight.name else "a saved tensor"


def _number(value: Value) -> str:
    if value.is_nan:
        return "NaN"
    return "-inf" if value.bounds and value.bounds[1] < math.inf else "inf"


STYLES: dict[Style, Callable[[Pen], None]] = {
    "box": plain,
    "cut": cut,
    "leak": leak,
    "stale": stale,
    "write": write,
    "shapes": shapes,
    "spread": spread,
    "copy": copy,
    "alias": alias,
}
