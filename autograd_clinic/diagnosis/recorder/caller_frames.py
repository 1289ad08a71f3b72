"""Keeps the recorder's frames out of the user's warnings and tracebacks."""

import os
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any

from torch.overrides import handle_torch_function

from .locator import CALLER_FRAME_MARKER, OWN_PACKAGE

_DISPATCH = handle_torch_function.__code__
_TEMPLATE: CodeType = eval(
    f"lambda {CALLER_FRAME_MARKER}, args, kwargs: {CALLER_FRAME_MARKER}(*args, **kwargs)"
).__code__
_CELL_RUNNER = os.path.join("IPython", "core", "interactiveshell.py")


class CallerFrames:
    """Makes small functions that pretend to be the user's line, to call PyTorch from.

    A warning names the line that called PyTorch, and Python shows it once for each such line. Under
    the recorder that would always be our line. So each call goes through a function that has the
    real caller's file, line and globals.
    """

    def __init__(self) -> None:
        self._made: dict[tuple[int, int], tuple[Callable[..., Any], CodeType]] = {}

    def for_caller(self, frame: FrameType) -> Callable[..., Any]:
        if frame.f_code is _DISPATCH and frame.f_back and frame.f_back.f_back:
            frame = frame.f_back.f_back
        code = frame.f_code
        made = self._made.get((id(code), frame.f_lasti))
        if made is None:
            copy = _TEMPLATE.replace(
                co_filename=code.co_filename,
                co_firstlineno=frame.f_lineno or 1,
                co_name=code.co_name,
            )
            # The entry holds the code, so that its id is not used again.
            made = self._made[id(code), frame.f_lasti] = FunctionType(copy, frame.f_globals), code
        return made[0]

    def clear(self) -> None:
        self._made.clear()


def drop_caller_frame(error: BaseException) -> None:
    """Remove the pretend frame from the traceback of an error that was just caught."""
    here = error.__traceback__
    if here and here.tb_next and CALLER_FRAME_MARKER in here.tb_next.tb_frame.f_code.co_varnames:
        here.tb_next = here.tb_next.tb_next


def drop_own_frames(error: BaseException) -> None:
    """Remove the recorder's frames from a traceback, so that it reads as under `python`."""
    kept: list[TracebackType] = []
    entry = error.__traceback__
    while entry is not None:
        file = entry.tb_frame.f_code.co_filename
        if not (kept and (file.startswith(OWN_PACKAGE) or file.endswith(_CELL_RUNNER))):
            kept.append(entry)
        elif len(kept) > 2 and kept[-1].tb_frame.f_code is _DISPATCH:
            del kept[-2:]  # the function that found our mode is called again by it
        entry = entry.tb_next
    for entry, following in zip(kept, [*kept[1:], None]):
        entry.tb_next = following
