"""Prepares the scratch folder before a run, and takes the run's outputs out of it afterwards."""

import heapq
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from autograd_clinic.commands.supervision.scratch import Access, Scratch, is_inside, link_target

# Copying ahead protects a file from any program. Past these limits it is copied when first changed.
MAX_FILE_BYTES, MAX_BYTES, MAX_ENTRIES, MAX_SECONDS = 50 * 2**20, 200 * 2**20, 5000, 3.0
MAX_NAMES_SHOWN = 10
SYSTEM_FOLDERS = ["/dev", "/proc", "/sys"] if os.name == "posix" else []


class Workspace:
    """A scratch folder. Leaving the `with` block removes all of it but the outputs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._copies: dict[str, tuple[int, int] | None] = {}

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        for inner in list(self.folder.iterdir()):
            if inner.is_file():
                inner.unlink()
            elif inner.name != "outputs":
                shutil.rmtree(inner, ignore_errors=True)  # which follows no placeholder
        with suppress(OSError):  # it has outputs
            self.folder.rmdir()

    def prepare(self, starts: Sequence[Path], allowed: Sequence[Path]) -> None:
        """Mirror the projects around the folders `starts`. Writes to `allowed` will be real."""
        self.start = starts[0].resolve()
        projects = [start.resolve() for start in starts]
        projects += filter(None, map(_repository_of, projects[:]))
        names = list(dict.fromkeys(map(str, projects)))
        shared = [*SYSTEM_FOLDERS, *_caches()]
        shared = [one for one in shared if not any(is_inside(project, [one]) for project in names)]
        shared += [str(form) for path in allowed for form in (path.absolute(), path.resolve())]
        self.scratch = Scratch(str(self.folder), names, shared)
        for name in ("listings", "tmp"):
            (self.folder / name).mkdir()
        self._copy_projects()

    def writable(self) -> list[str]:
        """Return the folders where Landlock may allow a write that was not redirected."""
        # Programs such as Xvfb ignore TMPDIR. A project that lies in /tmp stays protected, though.
        is_in_tmp = any(is_inside(project, ["/tmp"]) for project in self.scratch.projects)
        outputs = ["/dev/stdout", "/dev/stderr"]  # which may lead to a log file
        others = [*SYSTEM_FOLDERS, *outputs, *([] if is_in_tmp else ["/tmp"])]
        return [self.scratch.folder, *self.scratch.shared, *others]

    def _copy_projects(self) -> None:
        """Copy the project's small files, nearest first and hidden folders such as `.git` last."""
        entries, size, deadline = 0, 0, time.monotonic() + MAX_SECONDS
        queue = [(False, 0, project) for project in self.scratch.projects]
        seen, copied = set(self.scratch.projects), {}
        while queue:
            is_hidden, depth, folder = heapq.heappop(queue)
            with suppress(PermissionError, FileNotFoundError):
                found = list(os.scandir(folder))
                is_too_much = entries + len(found) > MAX_ENTRIES or time.monotonic() > deadline
                if depth and (is_too_much or self._is_left_out(folder, found)):
                    continue
                entries += len(found)
                copied[self.scratch.locate(folder, Access.WRITE)] = os.stat(folder)
                for entry in found:
                    if entry.is_dir(follow_symlinks=False) and entry.path not in seen:
                        hidden = is_hidden or entry.name.startswith(".")
                        heapq.heappush(queue, (hidden, depth + 1, entry.path))
                    elif entry.is_file(follow_symlinks=False) and time.monotonic() < deadline:
                        size += self._copy_if_small(entry, room=MAX_BYTES - size)
        for place, original in copied.items():  # a script may look for its newest run's folder
            if self.scratch.is_mirrored(place) and os.path.isdir(place):  # it may have just gone
                os.utime(place, ns=(original.st_atime_ns, original.st_mtime_ns))

    def copy(self, path: str) -> str:
        """Copy a file into the mirror. Return the copy, which counts as no output."""
        place = self.scratch.locate(path, Access.WRITE)
        self._copies[place] = _size_and_date(place)
        return place

    def take_outputs(self) -> list[str]:
        """Move what the run wrote into `outputs`, and return sentences that say so."""
        outputs, names = self.folder / "outputs", []
        for place in list(self._written()):
            path = Path(self.scratch.unmirror(place))
            if path.is_relative_to(self.start):
                name = inner = path.relative_to(self.start)
            else:
                name, inner = path, "outside the folder" / path.relative_to(path.anchor)
            os.renames(place, outputs / inner)
            names.append(name)
        if not names:
            return []
        names.sort(key=lambda name: (name.is_absolute(), name))
        listing = ", ".join(map(str, names[:MAX_NAMES_SHOWN]))
        if len(names) > MAX_NAMES_SHOWN:
            listing += f" and {len(names) - MAX_NAMES_SHOWN} more"
        return [
            f"The script's writes went to a scratch folder, and not to your files: {listing}.",
            f"Its outputs are in {outputs}",
        ]

    def _copy_if_small(self, entry: os.DirEntry[str], room: int) -> int:
        with suppress(PermissionError, FileNotFoundError):
            if (size := entry.stat().st_size) <= min(MAX_FILE_BYTES, room):
                self.copy(entry.path)
                return size
        return 0

    def _is_left_out(self, folder: str, entries: list[os.DirEntry[str]]) -> bool:
        is_an_environment = any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries)
        return is_an_environment or is_inside(folder, [self.scratch.folder, *self.scratch.shared])

    def _written(self) -> Iterator[str]:
        for mirror in self.folder.glob("files*"):
            for folder, subfolders, files in os.walk(mirror):
                subfolders[:] = [name for name in subfolders if name != "__pycache__"]
                for place in (os.path.join(folder, name) for name in files):
                    is_a_file = link_target(place) is None and os.path.isfile(place)
                    if is_a_file and not self._is_only_a_copy(place):
                        yield place

    def _is_only_a_copy(self, place: str) -> bool:
        """Return True if the run did not write this file: its size and date are the same."""
        originals = [self._copies.get(place), _size_and_date(self.scratch.unmirror(place))]
        return _size_and_date(place) in originals


def _size_and_date(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        found = os.stat(path)
        return found.st_size, found.st_mtime_ns
    return None


def _repository_of(folder: Path) -> Path | None:
    marks = (".git", "pyproject.toml")
    above = (folder, *folder.parents)
    return next((one for one in above if any(os.path.exists(one / mark) for mark in marks)), None)


def _caches() -> list[str]:
    """Return the folders of downloads and compiled kernels, which each run may write for real."""
    names = ["~/.cache", "~/Library/Caches", "~/.triton", "~/.nv"]
    names += [
        value
        for variable, value in os.environ.items()
        if "CACHE" in variable or variable in ("HF_HOME", "TORCH_HOME", "MPLCONFIGDIR")
    ]
    folders = [folder for folder in map(os.path.expanduser, names) if os.path.isabs(folder)]
    with suppress(OSError):
        os.mkdir(folders[0])  # the run itself may not add to the home folder
    forms = (os.path.normpath, os.path.realpath)
    return sorted({form(folder) for folder in folders if os.path.isdir(folder) for form in forms})
