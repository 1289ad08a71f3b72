"""Finds the line of the user's code that is running."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from pathlib import Path
from types import CodeType, FrameType

import numpy
import torch
from torch.utils.checkpoint import CheckpointFunction

from ..facts.cells import cell_name, outside_timing
from ..facts.sites import UNKNOWN, Site
from ..facts.torch_internals import decorated_code


def _folder(file: str) -> str:
    return os.path.dirname(file) + os.sep


OWN_PACKAGE = f"{Path(__file__).parents[2]}{os.sep}"
_PLUMBING = (_folder(torch.__file__), _folder(numpy.__file__), OWN_PACKAGE, "<frozen ")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_DISTRIBUTIONS = _folder(torch.distributions.__file__)
_CHECKPOINT = CheckpointFunction.forward.__code__
_INSTALLED = re.compile(r"[\\/](site|dist)-packages[\\/]")
# Marks a frame that only poses as the user's; see `caller_frames`.
CALLER_FRAME_MARKER = "_clinic_function"
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


def stack_frames() -> Iterator[FrameType]:
    """Yield the running frames, from the innermost outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_installed(file: str) -> bool:
    return _INSTALLED.search(file) is not None


def is_plumbing(file: str) -> bool:
    """Return True for a file of PyTorch, NumPy, Python or this package. None is blamed."""
    is_pythons = file.startswith(_STANDARD_LIBRARY) and not is_installed(file)
    return is_pythons or file.startswith(_PLUMBING)


@dataclass(slots=True)
class _Code:
    code: CodeType  # kept alive, because its id is the key
    via: str | None  # for plumbing, the name to report; None for code that can be blamed
    is_own: bool
    sites: dict[tuple[int, Site | None], Site] = field(default_factory=dict)


class Locator:
    """Turns the call stack into a `Site`. It runs at every operation, so it caches everything."""

    def __init__(self, own_files: dict[str, None]) -> None:
        self._own_files = own_files
        self._codes: dict[int, _Code] = {}  # by id, because hashing a code object is slow
        self._sites: dict[tuple[str, int, Site | None], Site] = {}

    def locate(self, depth: int = 1) -> tuple[Site, str]:
        """Return the innermost line outside PyTorch, and the PyTorch function that it called."""
        frame: FrameType | None = sys._getframe(depth)
        via = ""
        while frame is not None:
            known = self._codes.get(id(frame.f_code)) or self._learn(frame.f_code)
            if known.via is None:
                return self._running(known, frame, self._caller(frame)), via
            via = known.via or via
            frame = frame.f_back
        return UNKNOWN, via

    def here(self) -> Site:
        return self.locate()[0]

    def locate_switch(self) -> Site:
        """Return the line that is switching gradients off: a `with`, a call or a decorator."""
        for frame in takewhile(self._is_plumbing, stack_frames()):
            code = decorated_code(frame)
            if code is not None and not is_plumbing(code.co_filename):
                caller = self._caller(frame)
                return self.site(code.co_filename, code.co_firstlineno, code.co_qualname, caller)
        return self.here()

    def locate_checkpoint(self) -> Site | None:
        """Return the line that called the reentrant checkpoint which is running, if one is."""
        outer = dropwhile(lambda frame: frame.f_code is not _CHECKPOINT, stack_frames())
        frame = next(dropwhile(self._is_plumbing, outer), None)
        return frame and self._running(self._learn(frame.f_code), frame, self._caller(frame))

    def is_own(self, code: CodeType) -> bool:
        """Return True for the user's own code, and False for a library's."""
        return self._learn(code).is_own

    def _is_plumbing(self, frame: FrameType) -> bool:
        return self._learn(frame.f_code).via is not None

    def site(self, file: str, line: int, function: str, caller: Site | None = None) -> Site:
        file, line = outside_timing(file, line)
        key = file, line, caller
        if key not in self._sites:
            names = function.rpartition("<locals>.")
            if names[2].startswith("<"):  # a comprehension or a lambda goes by its function
                names = names[0].rstrip(".").rpartition("<locals>.")
            cell = cell_name(file)
            self._sites[key] = Site(file, line, names[2], caller, is_installed(file), cell)
            if not is_installed(file):
                self._own_files[file] = None
        return self._sites[key]

    def _caller(self, frame: FrameType) -> Site | None:
        while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back is not None:
            frame = frame.f_back
        outer = None if frame.f_code.co_name == "<module>" else frame.f_back
        while outer is not None:
            known = self._codes.get(id(outer.f_code)) or self._learn(outer.f_code)
            if known.is_own:
                return self._running(known, outer, None)
            outer = outer.f_back
        return None

    def _running(self, known: _Code, frame: FrameType, caller: Site | None) -> Site:
        key = frame.f_lasti, caller
        site = known.sites.get(key)
        if site is None:
            code = known.code
            site = self.site(code.co_filename, frame.f_lineno, code.co_qualname, caller)
            known.sites[key] = site
        return site

    def _learn(self, code: CodeType) -> _Code:
        if id(code) in self._codes:
            return self._codes[id(code)]
        file, via = code.co_filename, None
        if CALLER_FRAME_MARKER in code.co_varnames:
            via = ""
        elif file.startswith(_DISTRIBUTIONS):
            via = f"Distribution.{code.co_name}"
        elif is_plumbing(file):
            via = "" if file.startswith(OWN_PACKAGE) else code.co_qualname
        known = self._codes[id(code)] = _Code(code, via, via is None and not is_installed(file))
        return known
