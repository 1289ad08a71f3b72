"""Classifies a PyTorch function by its name: does it compute, write, or go backward?"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ..facts import torch_internals
from ..facts.operations import Op, Operation, named


class Effect(Enum):
    COMPUTES = auto()
    WRITES = auto()
    WRITES_LISTS = auto()
    BROADCASTS = auto()
    ESCAPES = auto()
    SETS_DATA = auto()
    SETS_GRAD = auto()
    SETS_REQUIRES_GRAD = auto()
    SWITCHES_GRAD = auto()
    FILLS_GRAD = auto()  # `backward`
    RETURNS_GRAD = auto()  # `torch.autograd.grad`


_BY_NAME = {
    "set_data": Effect.SETS_DATA,
    "set_grad": Effect.SETS_GRAD,
    "set_requires_grad": Effect.SETS_REQUIRES_GRAD,
    "requires_grad": Effect.SETS_REQUIRES_GRAD,
    "broadcast_tensors": Effect.BROADCASTS,
    "backward": Effect.FILLS_GRAD,
    "grad": Effect.RETURNS_GRAD,
    # An underscore ends these names, but they change no number.
    "detach": Effect.COMPUTES,
    "share_memory": Effect.COMPUTES,
}
_IN_PLACE_DUNDERS = ("iadd", "isub", "imul", "itruediv", "idiv", "ipow", "setitem")
_GETTERS = ("data", "T", "mT")
_READ_ONLY = ("size", "dim", "numel", "__len__", "__bool__", "__repr__", "__format__")


@dataclass(frozen=True, slots=True)
class Function:
    op: Operation
    effect: Effect


def identify(func: Callable[..., Any]) -> Function | None:
    """Classify `func`. Return None if it changes no tensor's numbers or graph, as `size` does."""
    raw = getattr(func, "__name__", "")
    name = raw.removeprefix(torch_internals.FOREACH).strip("_")
    if raw in ("__get__", "__set__"):
        name = getattr(getattr(func, "__self__", None), "__name__", "").strip("_")
        if raw == "__set__":
            name = f"set_{name}"
        elif name not in _GETTERS:
            return None
    elif raw == "__float__":
        name = "to_float"
    elif raw in _READ_ONLY:
        return None

    op, effect = named(name), Effect.COMPUTES
    if raw == torch_internals.GRAD_SWITCH:
        effect = Effect.SWITCHES_GRAD
    elif name in _BY_NAME:
        effect = _BY_NAME[name]
    elif op.family is Op.ESCAPE:
        effect = Effect.ESCAPES
    elif name in _IN_PLACE_DUNDERS or (raw.endswith("_") and not raw.endswith("__")):
        effect = Effect.WRITES_LISTS if raw.startswith(torch_internals.FOREACH) else Effect.WRITES
    return Function(op, effect)
