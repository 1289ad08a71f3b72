"""What to call things in a picture."""

import re
from itertools import takewhile

from ..facts.graph import Value
from ..facts.operations import Op
from ..facts.sites import Site
from .boxes import Box

# The left side of `x = `, `a, b = `, `x: T = ` or `x += `.
_ASSIGNMENT = re.compile(r"([\w.]+(?:, *[\w.]+)*)(?:: [^=]+)? *[-+*/]?=(?!=)")
_GRAD_MODE_CALLS = re.compile("no_grad|inference_mode|set_grad_enabled")


def assigned_name(site: Site) -> str:
    """Return the name that a line assigns to, or ""."""
    match = _ASSIGNMENT.match(site.source)
    return match[1] if match else ""


def name_of(box: Box) -> str:
    """Return a box's title. For several weights, that is the start that their names share."""
    if box.network is not None:
        return box.network.name
    if box.is_data:
        return name_of_value(box.values[0]) or "a tensor"
    paths = [weight.name.split(".") for weight in box.weights]
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths))
    return ".".join(parts[0] for parts in shared) or _name_when_created(box) or "a weight"


def name_of_value(value: Value) -> str:
    """Return the value's variable, or else the name that the line which computed it assigns."""
    return value.name or (assigned_name(value.site) if value.parents else "")


def creation_was_recorded(box: Box) -> bool:
    """Return True if we saw the box's weight being made, and not only its first use."""
    made_by = [parent for value in box.values for parent in value.parents]
    return bool(made_by) and not any(parent.is_a(Op.DATA) for parent in made_by)


def _name_when_created(box: Box) -> str:
    """Return the name that a weight was created under, if we saw that line."""
    return assigned_name(box.site) if creation_was_recorded(box) else ""


def last_name(name: str) -> str:
    """Return `net` for `agent.net`, so that names match between the broken and the fixed run."""
    return name.rpartition(".")[2]


def shape_of(value: Value) -> str:
    return str(list(value.shape))


def what_cuts(value: Value) -> str:
    """Name what stopped the gradient at this value, such as "no_grad". Return "" if unknown."""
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
    if value.is_float and value.grad_disabled_at is not None:
        switch = _GRAD_MODE_CALLS.search(value.grad_disabled_at.source)
        return switch[0] if switch else ""
    has_no_gradient = value.is_a(Op.ZERO_GRADIENT, Op.RANDOM) or not value.is_float
    return f"{value.op.name}()" if has_no_gradient else ""
