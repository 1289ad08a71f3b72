"""What to call things in a picture."""

import re
from itertools import takewhile

from autograd_clinic.diagnosis.drawing.boxes import Box
from autograd_clinic.diagnosis.facts.graph import Value
from autograd_clinic.diagnosis.facts.operations import Op
from autograd_clinic.diagnosis.facts.sites import Site

_ASSIGNMENT = re.compile(r"([\w.]+(?:, *[\w.]+)*)(?:: [^=]+)? *[-+*/]?=(?!=)")
_SWITCHES = re.compile("no_grad|inference_mode|set_grad_enabled")


def assigned(site: Site) -> str:
    """Return the name that a line assigns to, or ""."""
    match = _ASSIGNMENT.match(site.source)
    return match[1] if match else ""


def name_of(box: Box) -> str:
    if box.network is not None:
        return box.network.name
    if box.is_data:
        return name_of_value(box.values[0]) or "a tensor"
    paths = [weight.name.split(".") for weight in box.weights]
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths))
    return ".".join(parts[0] for parts in shared) or _name_at_birth(box) or "a weight"


def name_of_value(value: Value) -> str:
    """Return the variable that holds the value, or else the name that its line assigns to."""
    return value.name or (assigned(value.site) if value.parents else "")


def was_seen_made(box: Box) -> bool:
    """Return True if a weight's site is the line that made it, and not just its first use."""
    made_by = [parent for value in box.values for parent in value.parents]
    return bool(made_by) and not any(parent.is_a(Op.DATA) for parent in made_by)


def _name_at_birth(box: Box) -> str:
    """Return the name that a weight was created under, if we saw that line."""
    return assigned(box.site) if was_seen_made(box) else ""


def ending(name: str) -> str:
    """Return the last part of a dotted name, because one run's `agent.net` is another's `net`."""
    return name.rpartition(".")[2]


def shape_of(value: Value) -> str:
    return str(list(value.shape))


def what_cuts(value: Value) -> str:
    """Name what stopped the gradient at this value, such as ".detach()" or "no_grad"."""
    if value.via == "Distribution.sample":
        return "sample()"
    if value.is_a(Op.DETACH):
        return ".data" if value.op.name == "data" else ".detach()"
    if value.is_a(Op.ESCAPE):
        return {"to_float": "float()", "array": "NumPy"}.get(value.op.name, f".{value.op.name}()")
    if value.is_a(Op.REWRAP, Op.LEAF):
        return "a new tensor"
    if value.is_float and value.checkpoint is not None:
        return "the checkpoint"
    if value.is_float and value.switched_off_at is not None:
        switch = _SWITCHES.search(value.switched_off_at.source)
        return switch[0] if switch else ""
    return f"{value.op.name}()" if value.is_a(Op.FLAT, Op.RANDOM) or not value.is_float else ""
