"""Finds the names of modules, optimizers and tensors, by reading the running code's variables."""

import dis
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CodeType, FrameType, ModuleType
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from .locator import is_installed, is_plumbing, stack_frames

_NAMEABLE = (nn.Module, Optimizer, Tensor)
_MAX_ITEMS, _MAX_DEPTH = 64, 8


def names_in_scope(taken: Mapping[str, object]) -> dict[int, str]:
    """Map `id(object)` to its name. The shortest path wins, and then the outermost frame.

    A name that `taken` gives to another object comes last. It may be only a function's argument.
    """
    best: dict[int, tuple[int, str]] = {}
    for depth, name, found in _everything_in_scope():
        if taken.get(name, found) is not found:
            depth += 3 * _MAX_DEPTH
        if id(found) not in best or depth < best[id(found)][0]:
            best[id(found)] = depth, name
    return {key: name for key, (_, name) in best.items()}


def names_of_holders(tensors: set[int]) -> list[list[str]]:
    """Return all the names of each module that holds one of the tensors with these ids."""
    names: dict[int, list[str]] = {}
    for _, name, module in _everything_in_scope():
        is_a_module = issubclass(type(module), nn.Module)
        if is_a_module and not tensors.isdisjoint(map(id, module.parameters())):
            names.setdefault(id(module), []).append(name)
    return list(names.values())


def _everything_in_scope() -> Iterator[tuple[int, str, Any]]:
    for code, variables in reversed(list(_scopes())):
        in_loops = _loop_variables(code)
        for variable, thing in variables:
            if not variable.startswith("_"):
                for depth, name, found in _paths(variable, thing):
                    # `for layer in layers` would give every layer one name.
                    yield (depth + _MAX_DEPTH if variable in in_loops else depth), name, found


@lru_cache(maxsize=256)
def _loop_variables(code: CodeType) -> set[str]:
    found: set[str] = set()
    is_target = False
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if is_target and name.startswith("STORE_"):
            found.update(argument if isinstance(argument, tuple) else [argument])
        elif name not in ("UNPACK_SEQUENCE", "EXTENDED_ARG"):
            is_target = name == "FOR_ITER"
    return found


def _scopes() -> Iterator[tuple[CodeType, list[tuple[str, Any]]]]:
    own_code_seen = False
    for frame in stack_frames():
        file = frame.f_code.co_filename
        if is_installed(file) and own_code_seen and not is_plumbing(file):
            return  # a test runner or a kernel, above the user's code
        package = sys.modules.get(frame.f_globals.get("__package__") or "")
        if not (is_plumbing(file) or "__clinic_skip_names__" in getattr(package, "__dict__", ())):
            own_code_seen = own_code_seen or not is_installed(file)
            yield frame.f_code, [item for item in variables_of(frame) if isinstance(item[0], str)]


def variables_of(frame: FrameType) -> list[tuple[Any, Any]]:
    """Return a frame's variables, without changing anything that its code could notice."""
    code = frame.f_code
    if sys.version_info >= (3, 13) or not code.co_flags & inspect.CO_OPTIMIZED:
        return list(frame.f_locals.items())
    # Before Python 3.13, reading `f_locals` copies a function's variables into the dictionary that
    # `locals()` returns. So a function that asks for that dictionary, or is being debugged, is
    # left unread. In any other the copies are taken out again, or they would keep a graph alive.
    if frame.f_trace is not None or _calls_locals(code):
        return []
    snapshot = frame.f_locals
    variables = list(snapshot.items())
    if sys.getrefcount(snapshot) == 3:  # the frame, `snapshot` and the argument: nobody else
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            snapshot.pop(name, None)
    return variables


def _calls_locals(code: CodeType) -> bool:
    return "locals" in code.co_names and any(
        (i.opname, i.argval) == ("LOAD_GLOBAL", "locals") for i in dis.get_instructions(code)
    )


def _paths(variable: str, thing: Any) -> Iterator[tuple[int, str, Any]]:
    # type(), unlike isinstance, runs none of the user's code.
    kind = type(thing)
    if issubclass(kind, nn.Module) and variable == "self":
        yield from _inside(kind.__name__, thing, 3)
    elif issubclass(kind, (*_NAMEABLE, list, tuple, dict)):
        yield from _inside(variable, thing, 0)
    elif not issubclass(kind, (type, ModuleType)):
        try:
            attributes = object.__getattribute__(thing, "__dict__")
        except AttributeError:
            return
        for name, attribute in list(attributes.items()):
            yield from _inside(str(name), attribute, 0)


def _inside(name: str, thing: Any, depth: int) -> Iterator[tuple[int, str, Any]]:
    kind = type(thing)
    if depth > _MAX_DEPTH:
        return
    if issubclass(kind, _NAMEABLE):
        yield depth, name, thing
    if issubclass(kind, nn.Module):
        # `named_children` would leave out the second name of a network that has two.
        members = [*thing._modules.items(), *thing.named_parameters(recurse=False)]
        members += [(key, item) for key, item in vars(thing).items() if not key.startswith("_")]
        for key, member in members:
            yield from _inside(f"{name}.{key}", member, depth + 1)
    elif kind in (list, tuple, dict) and len(thing) <= _MAX_ITEMS:
        for key, item in list(thing.items() if kind is dict else enumerate(thing)):
            if issubclass(type(item), (nn.Module, Optimizer, nn.Parameter)):
                yield from _inside(f"{name}[{key!r}]", item, depth + 1)
