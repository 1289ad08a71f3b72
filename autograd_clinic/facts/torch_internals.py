"""Every use of a private PyTorch API. `test_torch_internals.py` has a test for each."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node

# The name under which a TorchFunctionMode sees `no_grad` and `set_grad_enabled` switch.
GRAD_SWITCH = "_set_grad_enabled"
# The prefix of operations on lists of tensors, such as `torch._foreach_lerp_`.
FOREACH = "_foreach_"
# `Variable(x)` bypasses every mode, so the recorder wraps the call on this metaclass.
VARIABLE_METACLASS: type = type(torch.autograd.Variable)


def next_sequence_number() -> int:
    """The number that autograd will give to the next node that it creates."""
    return torch.autograd._get_sequence_nr()


def sequence_number(node: Node) -> int:
    return node._sequence_nr()


def view_base(tensor: Tensor) -> Tensor | None:
    return tensor._base


def unwatched() -> AbstractContextManager[Any]:
    """A context in which no TorchFunctionMode is called, or even appears to be active."""
    return torch._C.DisableTorchFunction()


def norms(tensors: list[Tensor]) -> list[Tensor]:
    return list(torch._foreach_norm(tensors))


@cache
def _saved_attributes(node_type: type) -> list[str]:
    return [name for name in dir(node_type) if name.startswith("_raw_saved_")]


def saved_tensors(node: Node) -> Iterator[Tensor]:
    """What a node keeps for its backward pass, read without the version check that would raise."""
    for attribute in _saved_attributes(type(node)):  # type: ignore[arg-type]
        try:
            saved = getattr(node, attribute)
        except RuntimeError:  # a list of tensors that an earlier backward pass freed
            continue
        for item in saved if isinstance(saved, tuple) else (saved,):
            data = getattr(item, "data", None)
            if isinstance(data, Tensor):
                yield data


def decorated_code(frame: FrameType) -> CodeType | None:
    """If `frame` is the wrapper that `@torch.no_grad()` adds, the function that it wraps."""
    if frame.f_code.co_name not in ("decorate_context", "generator_context"):
        return None
    return getattr(frame.f_locals.get("func"), "__code__", None)


def is_compiled(node: Node) -> bool:
    return type(node).__name__ == "CompiledFunctionBackward"
