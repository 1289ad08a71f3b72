"""Copies a file before a cell that `%%diagnose` may cut short overwrites or deletes it.

The kernel lives on after the cell, with its logs and memory maps open. So the cell's writes are
real, unlike a diagnosed script's, and are never undone.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from autograd_clinic.diagnosis.facts import torch_internals
from autograd_clinic.diagnosis.recorder import patches

# For each audit event, the position of the path that loses its content.
_DESTROYS = {"open": 0, "os.truncate": 0, "os.remove": 0, "shutil.rmtree": 0, "os.rename": 1}


class Backups:
    def __init__(self) -> None:
        self.folder: Path | None = None
        self.paths: list[Path] = []
        self._start = time.time_ns()

    @contextmanager
    def keeping(self) -> Iterator[None]:
        with ExitStack() as undo:
            for owner, name in torch_internals.native_writers():
                undo.enter_context(patches.wrapped(owner, name, self._on_save))
            _listeners().append(self)
            undo.callback(_listeners().remove, self)
            yield

    def sentence(self) -> str:
        if not self.paths:
            return ""
        names = ", ".join(dict.fromkeys(path.name for path in self.paths[:10]))
        return f"The cell overwrote or deleted {names}. The earlier versions are in {self.folder}"

    def keep(self, name: object) -> None:
        """Copy the file, once. An error, such as a full disk, stops the cell before it writes."""
        if not isinstance(name, (str, bytes, os.PathLike)):
            return
        path = Path(os.path.realpath(os.fsdecode(name)))
        if "__pycache__" in path.parts or not (path.is_file() and path.stat().st_size):
            return
        is_from_this_cell = path.stat().st_mtime_ns > self._start
        if is_from_this_cell or path in self.paths:
            return
        self.folder = self.folder or Path(tempfile.mkdtemp(prefix="clinic-backup-"))
        here = Path.cwd()
        copy = self.folder / path.relative_to(here if path.is_relative_to(here) else path.anchor)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
        self.paths.append(path)

    def on_event(self, event: str, args: tuple) -> None:
        if event == "shutil.rmtree":
            for folder, _, files in os.walk(os.fsdecode(args[0])):
                for file in files:
                    self.keep(os.path.join(folder, file))
        elif event == "os.remove" and args[1] != -1:
            pass  # `rmtree` is removing a file that was copied above
        elif event != "open" or args[2] & os.O_TRUNC:
            self.keep(args[_DESTROYS[event]])

    def _on_save(self, save: Any, *args: Any, **kwargs: Any) -> Any:
        self.keep(args[1] if len(args) > 1 else kwargs.get("filename"))
        return save(*args, **kwargs)


@cache
def _listeners() -> list[Backups]:
    """Return the active backups. Python cannot remove an audit hook, so all cells share one."""
    listeners: list[Backups] = []

    def on_event(event: str, args: tuple) -> None:
        if listeners and event in _DESTROYS:
            listeners[-1].on_event(event, args)

    sys.addaudithook(on_event)
    return listeners
