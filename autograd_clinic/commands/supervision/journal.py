"""Keeps what each path held before a run first changed it, and puts that back."""

import filecmp
import hashlib
import json
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Restored:
    """What `Journal.restore` did."""

    short_run: Path
    protected: list[Path] = field(default_factory=list)
    new: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def sentences(self) -> list[str]:
        found = []
        if self.protected:
            found.append(f"Protected, and left as before: {_listing(self.protected)}.")
        if self.short_run.exists():
            found.append(f"The short run's versions are in {self.short_run}")
        if self.new:
            found.append(f"New from the short run, and perhaps unfinished: {_listing(self.new)}.")
        return found + self.failures


class Journal:
    """Several processes may write to one journal. For each path, the first entry stands."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._originals = folder / "originals"
        self._known: set[Path] = set()

    @staticmethod
    def in_a_new_folder() -> "Journal":
        return Journal(Path(tempfile.mkdtemp(prefix="autograd-clinic-")).resolve())

    def keep(self, path: Path) -> None:
        """Call before `path` changes. It has to be absolute, with no link above it."""
        if path in self._known or self._entry(path).exists():
            self._known.add(path)
            return
        if any(self._was_absent(parent) for parent in path.parents):
            return
        try:
            found = path.lstat()
        except OSError:
            found = None
        mode = found.st_mode if found else 0
        if found and not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
            return  # a device or a pipe
        self._originals.mkdir(exist_ok=True)
        # Not by `tempfile`, which holds its lock while it writes a file, and so gets here.
        draft = self.folder / f"draft-{os.getpid()}-{threading.get_ident()}"
        draft.mkdir(exist_ok=True)
        if found and not stat.S_ISDIR(mode):
            shutil.copy2(path, draft / "content", follow_symlinks=False)
        about = {"path": str(path), "mode": mode, "inode": found and found.st_ino}
        (draft / "about.json").write_text(json.dumps({**about, "pid": os.getpid()}))
        try:
            draft.rename(self._entry(path))
        except OSError:
            if not self._entry(path).exists():
                raise
            shutil.rmtree(draft)  # another process was first
        self._known.add(path)

    def keep_tree(self, path: Path) -> None:
        """Call before a file or a whole folder is removed or moved."""
        self.keep(path)
        if path.is_dir() and not path.is_symlink():
            for inner in path.iterdir():
                self.keep_tree(inner)
            if self._entry(path).exists():
                (self._entry(path) / "whole").touch()

    def restore(self, writers: Collection[int] | None = None, in_place: bool = True) -> Restored:
        """Put back what these processes changed, by default all, and set their versions aside.

        `in_place` keeps a file's owner and hard links, and is safe only once no writer has it open.
        """
        result = Restored(self.folder / "short-run")
        entries = [json.loads(file.read_bytes()) for file in self._originals.glob("*/about.json")]
        for about in sorted(entries, key=lambda about: Path(about["path"]).parts):
            if writers is None or about["pid"] in writers:
                path = Path(about["path"])
                try:
                    self._put_back(
                        path, about["mode"], about["inode"] if in_place else None, result
                    )
                except OSError as error:
                    original = self._entry(path) / "content"
                    result.failures.append(
                        f"COULD NOT put {path} back ({error.strerror}). Its original is {original}"
                    )
        result.new = [path for path in result.new if os.path.lexists(path)]
        return result

    def discard(self, result: Restored | None = None) -> None:
        """Remove the journal, but for what the user has been pointed to."""
        if result is not None and result.failures:
            return
        for inner in self.folder.iterdir():
            if result is None or inner != result.short_run:
                shutil.rmtree(inner, ignore_errors=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _put_back(self, path: Path, mode: int, inode: int | None, result: Restored) -> None:
        original = self._entry(path) / "content"
        if not mode:
            result.new.append(path)
        elif stat.S_ISDIR(mode):
            if path.is_symlink() or not path.is_dir():
                _set_aside(path, result)
                path.mkdir(parents=True)
            if stat.S_IMODE(path.stat().st_mode) != stat.S_IMODE(mode):
                path.chmod(stat.S_IMODE(mode))
            # A folder that was replaced must not end as a mixture of two checkpoints.
            for inner in list(path.iterdir()) if (self._entry(path) / "whole").exists() else ():
                if self._was_absent(inner) or not self._entry(inner).exists():
                    _set_aside(inner, result)
        elif not _is_unchanged(path, original):
            if not path.is_symlink() and path.is_file() and path.stat().st_ino == inode:
                shutil.copy2(path, _place_aside(path, result))
                path.chmod(stat.S_IMODE(mode) | stat.S_IWUSR)
            else:
                _set_aside(path, result)
            if original.is_symlink():
                path.unlink(missing_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(original, path, follow_symlinks=False)
            result.protected.append(path)

    def _entry(self, path: Path) -> Path:
        return self._originals / hashlib.sha256(os.fsencode(path)).hexdigest()[:32]

    def _was_absent(self, path: Path) -> bool:
        about = self._entry(path) / "about.json"
        return about.exists() and not json.loads(about.read_bytes())["mode"]


def _is_unchanged(path: Path, original: Path) -> bool:
    if not os.path.lexists(path) or path.lstat().st_mode != original.lstat().st_mode:
        return False
    if original.is_symlink():
        return path.readlink() == original.readlink()
    is_as_old = path.stat().st_mtime_ns == original.stat().st_mtime_ns
    return is_as_old and filecmp.cmp(path, original, shallow=False)


def _place_aside(path: Path, result: Restored) -> Path:
    here = Path.cwd()
    inner = path.relative_to(here if path.is_relative_to(here) else path.anchor)
    (result.short_run / inner).parent.mkdir(parents=True, exist_ok=True)
    return result.short_run / inner


def _set_aside(path: Path, result: Restored) -> None:
    if os.path.lexists(path):
        shutil.move(path, _place_aside(path, result))


def _listing(paths: list[Path], most: int = 20) -> str:
    here = Path.cwd()
    names = [str(path.relative_to(here) if path.is_relative_to(here) else path) for path in paths]
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
