"""PyTorch's private functions, behind names of ours. `test_torch_internals.py` tests each one."""

import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from types import CodeType, FrameType
from typing import Any

import torch
import torch.utils
from torch import Tensor
from torch.autograd.graph import Node
from torch.overrides import TorchFunctionMode

# Not a requirement of the package, because installing it must not upgrade a project's PyTorch.
# This string compares as a version.
if torch.__version__ < "2.4":
    raise RuntimeError(
        f"The diagnosis needs PyTorch 2.4 or later, and this is {torch.__version__}."
    )

# The name under which a TorchFunctionMode sees `no_grad` and `set_grad_enabled` switch.
GRAD_SWITCH = "_set_grad_enabled"
# The prefix of operations on lists of tensors, such as `torch._foreach_lerp_`.
FOREACH = "_foreach_"
# `Variable(x)` bypasses every mode, so the recorder wraps the call on this metaclass.
VARIABLE_METACLASS: type = type(torch.autograd.Variable)
# `backward` and `grad` both end in this function, in whichever thread they are called.
RUNS_EVERY_BACKWARD = (torch.autograd, "_engine_run_backward")
# In PyTorch 2.10, a mode sees `loss.backward()` and not `torch.autograd.backward(loss)`.
MODES_SEE_AUTOGRAD_BACKWARD = "has_torch_function" in torch.autograd.backward.__code__.co_names
# The module whose `getweakrefs` makes `swap_tensors` refuse a tensor.
SWAP_INPUTS_FOR_REFERENCES_IN = (torch.utils, "weakref")
HAS_TORCHSCRIPT = hasattr(torch.jit, "script")  # PyTorch 2.16 has none
_FAKE = torch._C._TorchDispatchModeKey.FAKE
_PROXY = torch._C._TorchDispatchModeKey.PROXY


def native_writers() -> list[tuple[type, str]]:
    """Return the methods that open a file for writing in C++, where Python cannot see it."""
    scripted = (torch._C.ScriptModule, torch._C.ScriptFunction) if HAS_TORCHSCRIPT else ()
    saves = [(cls, "save") for cls in scripted]
    return [(torch._C.PyTorchFileWriter, "__init__"), *saves]


def native_readers() -> list[tuple[Any, str, int]]:
    """Return the functions that read a file in C++, each with the position of its path."""
    loads = [(torch._C, "import_ir_module", 1)] if HAS_TORCHSCRIPT else []
    return [(torch.UntypedStorage, "from_file", 0), *loads]


def is_scripted(module: torch.nn.Module) -> bool:
    return HAS_TORCHSCRIPT and isinstance(module, torch.jit.ScriptModule)


def next_sequence_number() -> int:
    """Return the number that autograd will give to the next node that it creates."""
    return torch.autograd._get_sequence_nr()


def sequence_number(node: Node) -> int:
    return node._sequence_nr()


def version(tensor: Tensor) -> int:
    return tensor._version


def is_tracing() -> bool:
    """Whether `torch.export`, `make_fx` or `torch.jit.trace` is turning the code into a graph."""
    if torch._C._len_torch_dispatch_stack():
        return any(torch._C._get_dispatch_mode(key) is not None for key in (_FAKE, _PROXY))
    return torch._C._is_tracing()


def is_dispatched_in_python(tensor: Tensor) -> bool:
    """Whether a mode, a transform such as `vmap`, or its class would see operations on it."""
    is_wrapper = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    is_transformed = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return is_wrapper or is_transformed or torch._C._len_torch_dispatch_stack() > 0


def is_in_custom_function() -> bool:
    """Whether the `forward` of a `torch.autograd.Function` is running."""
    return not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


def view_base(tensor: Tensor) -> Tensor | None:
    return tensor._base


def unwatched() -> AbstractContextManager[Any]:
    """A context in which no TorchFunctionMode is called, or even appears to be active."""
    return torch._C.DisableTorchFunction()


@contextmanager
def entered(mode: TorchFunctionMode) -> Iterator[None]:
    """`with mode:`, for code that may be interrupted.

    PyTorch takes a mode off its stack around each call. A Ctrl-C at that moment leaves it off,
    either for good or until the traceback is freed.
    """
    mode.__enter__()
    try:
        yield
    except BaseException as error:
        taking_off = torch.overrides._pop_mode_temporarily.__wrapped__.__code__  # type: ignore[attr-defined]
        for frame, _ in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__") == "contextlib":
                generator: Any = getattr(frame.f_locals.get("self"), "gen", None)
                if getattr(generator, "gi_code", None) is taking_off:
                    generator.close()
        raise
    finally:
        if mode in torch.overrides._get_current_function_mode_stack():
            mode.__exit__(None, None, None)


def norms(tensors: list[Tensor]) -> list[Tensor]:
    return list(torch._foreach_norm(tensors))


@cache
def _saved_attributes(node_type: type) -> list[str]:
    return [name for name in dir(node_type) if name.startswith("_raw_saved_")]


def can_read_saved_tensors() -> bool:
    return hasattr(torch._C._autograd.SavedTensor, "data")  # PyTorch 2.8 cannot


def saved_tensors(node: Node) -> Iterator[Tensor]:
    """Yield the tensors that a node saved for backward, without checking their versions."""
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
    """If `frame` runs the wrapper of `@torch.no_grad()`, return the wrapped function's code."""
    # By module, because PyTorch 2.16 names each wrapper after its context manager.
    modules = ("torch.utils._contextlib", "torch.amp.autocast_mode")
    if frame.f_globals.get("__name__") not in modules or "func" not in frame.f_code.co_freevars:
        return None
    return getattr(frame.f_locals.get("func"), "__code__", None)


def is_compiled(node: Node) -> bool:
    return type(node).__name__ == "CompiledFunctionBackward"
