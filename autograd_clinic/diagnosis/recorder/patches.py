"""Temporary patches, for what PyTorch has no hook for. Each is undone when its context ends."""

import functools
import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType, FrameType, FunctionType, SimpleNamespace
from typing import Any

from ..facts import torch_internals


@contextmanager
def wrapped(
    owner: Any,
    attribute: str,
    around: Callable[..., Any],
    applies: Callable[[], bool] = lambda: True,
) -> Iterator[None]:
    """Route a function through `around(original, *args)` whenever `applies()`."""
    holders = owner.__mro__ if isinstance(owner, type) else [owner]
    original = next(vars(holder)[attribute] for holder in holders if attribute in vars(holder))
    was_inherited = attribute not in vars(owner)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if applies():
            return around(original, *args, **kwargs)
        return original(*args, **kwargs)

    # TorchScript compiles the original's source, and looks its names up in these globals.
    namespace = getattr(original, "__globals__", {})
    replacement = FunctionType(wrapper.__code__, namespace, closure=wrapper.__closure__)
    setattr(owner, attribute, functools.update_wrapper(replacement, original))
    try:
        yield
    finally:
        if vars(owner).get(attribute) is not replacement:
            pass  # somebody has wrapped ours in turn, and it now only passes calls on
        elif was_inherited:
            delattr(owner, attribute)
        else:
            setattr(owner, attribute, original)


@contextmanager
def calls_reported(
    is_wanted: Callable[[CodeType], bool], report: Callable[[FrameType, str, Any], None]
) -> Iterator[None]:
    """Report each "call" and "return" of the wanted functions, with the frame and the result."""
    if sys.version_info >= (3, 12):
        monitoring, events = sys.monitoring, sys.monitoring.events

        def on_event(event: str, code: CodeType, _: int, result: Any = None) -> Any:
            return (
                report(sys._getframe(1), event, result) if is_wanted(code) else monitoring.DISABLE
            )

        with ExitStack() as undo:
            for tool in [tool for tool in (3, 4) if monitoring.get_tool(tool) is None][:1]:
                monitoring.use_tool_id(tool, "autograd_clinic")
                undo.callback(monitoring.free_tool_id, tool)
                undo.callback(monitoring.set_events, tool, 0)
                for event, name in ((events.PY_START, "call"), (events.PY_RETURN, "return")):
                    monitoring.register_callback(tool, event, functools.partial(on_event, name))
                    undo.callback(monitoring.register_callback, tool, event, None)
                monitoring.set_events(tool, events.PY_START | events.PY_RETURN)
            yield
    else:

        def on_profile(frame: FrameType, event: str, result: Any) -> None:
            if event in ("call", "return") and is_wanted(frame.f_code):
                report(frame, event, result)

        before = sys.getprofile()
        sys.setprofile(before or on_profile)  # the user's own profiler comes first
        try:
            yield
        finally:
            sys.setprofile(before)


@contextmanager
def swappable_despite(own_reference: type) -> Iterator[None]:
    """Hide our weak references from `swap_tensors`, which refuses a tensor with any."""
    owner, name = torch_internals.SWAP_INPUTS_FOR_REFERENCES_IN
    before = getattr(owner, name)

    def getweakrefs(thing: object) -> list[Any]:
        return [found for found in weakref.getweakrefs(thing) if type(found) is not own_reference]

    setattr(owner, name, SimpleNamespace(**vars(weakref) | {"getweakrefs": getweakrefs}))
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def fewer_full_collections() -> Iterator[None]:
    """Run full garbage collections less often. Our many values would trigger them."""
    young, middle, old = before = gc.get_threshold()
    ours = young, 20 * middle, 10 * old
    gc.set_threshold(*ours)
    try:
        yield
    finally:
        if gc.get_threshold()[:2] == ours[:2]:  # unless the watched code chose its own
            gc.set_threshold(*before)
