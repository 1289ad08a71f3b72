"""Tells a journal about each change to a file, just before this process makes it."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from autograd_clinic.commands.supervision.journal import Journal

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_NOT_FILES = ("/proc/", "/sys/", "/dev/std", "/dev/fd/")
_DESCRIPTORS = Path("/proc/self/fd")

# For each audit event: the positions of a path that changes, and of the folder that it is under.
_CONTENT = {
    "os.truncate": (0, None),
    "os.chmod": (0, 2),
    "os.chown": (0, 3),
    "os.utime": (0, 3),
    "os.link": (0, 2),  # it can then be written under its new name
    "_winapi.CopyFile2": (1, None),
}
_NAMES = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "shutil.rmtree": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
}
_CREATIONS = {"os.mkdir": (0, 2), "os.symlink": (1, 2), "os.link": (1, 3)}
_EVENTS = {"open", *_CONTENT, *_NAMES, *_CREATIONS}


class Guard:
    """Python cannot remove an audit hook, so a process has one guard, and `journal` switches it."""

    def __init__(self) -> None:
        self.journal: Journal | None = None
        # Called in place of a write whose file could not be copied first.
        self.on_failure: Callable[[str], None] = print
        self._covered: set[tuple[Any, str]] = set()
        self._inside = threading.local()
        sys.addaudithook(self._on_event)

    @contextmanager
    def keeping(self, journal: Journal, on_failure: Callable[[str], None]) -> Iterator[None]:
        """For a process that goes on afterwards, and has imported PyTorch."""
        self.cover_torch()
        before, self.journal, self.on_failure = (self.journal, self.on_failure), journal, on_failure
        try:
            yield
        finally:
            self.journal, self.on_failure = before

    def cover(self, owner: Any, name: str, position: int) -> None:
        """Cover native code, which raises no event. Its argument at `position` is the path."""
        if (owner, name) in self._covered:
            return
        self._covered.add((owner, name))
        original = getattr(owner, name)

        @functools.wraps(original)
        def covered(*args: Any, **kwargs: Any) -> Any:
            path = args[position] if len(args) > position else kwargs.get("filename")
            self._on_event("open", (path, "w", os.O_WRONLY))
            return original(*args, **kwargs)

        setattr(owner, name, covered)

    def cover_torch(self) -> None:
        from autograd_clinic.facts.torch_internals import NATIVE_WRITERS

        for owner, name in NATIVE_WRITERS:
            self.cover(owner, name, 1)

    def _on_event(self, event: str, args: tuple) -> None:
        if self.journal is None or event not in _EVENTS or getattr(self._inside, "now", False):
            return
        self._inside.now = True
        try:
            self._keep(self.journal, event, args)
        except FileNotFoundError:
            pass  # another process has just removed it, and kept it first
        except OSError as error:
            self.on_failure(f"could not keep a copy of a file before it changed ({error})")
        finally:
            self._inside.now = False

    def _keep(self, journal: Journal, event: str, args: tuple) -> None:
        def paths(position: int, folder: int | None, follow: bool) -> list[Path]:
            descriptor = args[folder] if folder is not None and folder < len(args) else None
            path = _resolved(args[position], descriptor, follow)
            return [] if path is None or path.is_relative_to(journal.folder) else [path]

        changing = []
        if event == "open" and args[2] & _WRITING:
            # The event leaves out the `dir_fd` of `os.open`, so it could be any open folder.
            others = [_resolved(args[0], fd, True) for fd in _open_folders()] if not args[1] else []
            changing = paths(0, None, True) + [path for path in others if path]
        if event in _CONTENT:
            changing += paths(*_CONTENT[event], True)
        if event in _CREATIONS:
            changing += [p for p in paths(*_CREATIONS[event], False) if not os.path.lexists(p)]
        for path in changing:
            journal.keep(path)
        for position, folder in _NAMES.get(event, ()):
            for path in paths(position, folder, False):
                # These two fail on a folder that has anything in it.
                is_refused = event in ("os.remove", "os.rmdir") and _is_a_full_folder(path)
                if not is_refused:
                    journal.keep_tree(path)


@functools.cache
def guard() -> Guard:
    return Guard()


def _resolved(name: object, descriptor: object, follow: bool) -> Path | None:
    if not isinstance(name, (str, bytes, os.PathLike)):
        return None  # a descriptor, whose file was kept when it was opened
    text = os.fsdecode(name)
    if text.startswith(_NOT_FILES) or "__pycache__" in text or "\0" in text:
        return None
    if isinstance(descriptor, int) and descriptor >= 0:
        if not _DESCRIPTORS.exists():
            return None
        text = os.path.join(_DESCRIPTORS, str(descriptor), text)
    path = Path(text)
    if follow or path.name in ("", ".."):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


def _open_folders() -> list[int]:
    with suppress(OSError):
        return [int(entry.name) for entry in _DESCRIPTORS.iterdir() if os.path.isdir(entry)]
    return []


def _is_a_full_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink() and any(path.iterdir())
