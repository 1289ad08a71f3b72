"""The scratch folder, which takes a diagnosed program's writes in place of the user's files.

It mirrors the file system: the run's version of `/home/me/model.pt` is `files/home/me/model.pt`.
An entry that the run has not changed is only a *placeholder*, a link to the original. Just before a
change, a file's placeholder becomes a copy, and a folder's becomes a folder of placeholders. So
the run reads back what it wrote, and deleting a file deletes only a link or a copy.
"""

import errno
import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path, PurePath

NO_ROOM = "the temporary folder is too full. Set TMPDIR to a folder with more room"
MAX_LINKS = 40  # as in Linux
# Windows lets few users make links, so a placeholder there is a small file that starts with this.
_STUB = b"A placeholder of autograd-clinic for "


class Access(Enum):
    """What a call is about to do with a path."""

    READ = auto()
    NAME = auto()  # create, remove or rename the entry, and leave its content alone
    WRITE = auto()
    REPLACE = auto()  # write it from the start, so the old content need not be copied


@dataclass
class Scratch:
    folder: str
    projects: list[str]  # folders in which other programs' writes are redirected too
    shared: list[str]  # folders that are not mirrored, such as caches

    def mirror(self, original: str) -> str:
        """Return an absolute path's place in the mirror. On Windows, each drive has a mirror."""
        drive, rest = os.path.splitdrive(original)
        return os.path.join(self.folder, f"files{drive.upper().encode().hex()}") + rest

    def is_mirrored(self, path: str) -> bool:
        return os.path.abspath(path).startswith(os.path.join(self.folder, "files"))

    def unmirror(self, text: str, followed_by: str = "") -> str:
        """Put back the user's own paths in `text`, or only those whose rest matches a pattern."""
        prefix = re.escape(os.path.join(self.folder, "files"))
        pattern = f"{prefix}([0-9a-f]*)(?={followed_by})"
        return re.sub(pattern, lambda match: bytes.fromhex(match[1]).decode(), text)

    def locate(self, path: str, access: Access, follow: bool = True, links: int = 0) -> str:
        """Return the path on which to do `access`. Unless that is READ, it is not the user's file.

        With `follow` false, a symbolic link at the end of the path means the link itself.
        """
        if links > MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        path = self.unmirror(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))
        if is_inside(os.path.normpath(path), [self.folder, *self.shared]):
            return path
        here, *rest = PurePath(path or os.sep).parts
        if not os.path.isdir(place := self.mirror(here).rstrip(os.sep)):
            with self._lock():
                if not os.path.isdir(place):
                    self._copy_folder(here, place)
        while rest:
            here = os.path.normpath(os.path.join(here, rest.pop(0)))
            place = self.mirror(here)
            target = link_target(place) or self._link_if_new(here, place)
            if target is None:
                continue
            if not os.path.isabs(target) or is_inside(target, [self.folder]):  # the user's link
                if not (rest or follow):
                    break
                onward = os.path.join(os.path.dirname(here), target, *rest)
                return self.locate(onward, access, follow, links + 1)
            if access is Access.READ and os.pardir not in rest:
                return os.path.join(target, *rest)
            if access is Access.NAME and not rest:
                break
            if os.path.exists(target) and not (os.path.isfile(target) or os.path.isdir(target)):
                return target  # a device, a pipe or a socket
            keep_content = access is not Access.REPLACE or bool(rest)
            self._replace_placeholder(place, keep_content)
        return place

    def _replace_placeholder(self, place: str, keep_content: bool) -> None:
        with self._lock():
            if (original := link_target(place)) is None:
                return  # another process was first
            if os.path.isdir(original):
                self._copy_folder(original, place)
            elif not os.path.exists(original):
                os.remove(place)
            else:
                draft = os.path.join(self.folder, "draft-file")
                if not keep_content:
                    Path(draft).write_bytes(b"")
                    shutil.copymode(original, draft)
                # The user's real training job may need the same disk.
                elif os.path.getsize(original) > shutil.disk_usage(self.folder).free / 2:
                    raise OSError(errno.ENOSPC, f"cannot copy it: {NO_ROOM}", original)
                else:
                    shutil.copy2(original, draft)
                os.replace(draft, place)

    def _copy_folder(self, original: str, place: str) -> None:
        """Make `place` a folder of placeholders."""
        draft = os.path.join(self.folder, "draft-folder")
        shutil.rmtree(draft, ignore_errors=True)
        os.mkdir(draft)
        names: list[str] = []
        with suppress(PermissionError):  # its entries are then found one by one, as latecomers
            names = os.listdir(original)
        for name in names:
            self._link(os.path.join(original, name), os.path.join(draft, name))
        if self.mirror(original).rstrip(os.sep) == place:  # else the run has moved the folder
            self._listing_of(place).write_text(json.dumps(names), encoding="utf-8")
        with suppress(FileNotFoundError):
            os.remove(place)
        os.rename(draft, place)

    def _link_if_new(self, original: str, place: str) -> str | None:
        """Add a placeholder for an original that appeared after its folder was mirrored."""
        if os.path.lexists(place) or not os.path.lexists(original):
            return None
        folder, name = os.path.split(place)
        with self._lock(), suppress(FileNotFoundError, FileExistsError):
            listing = self._listing_of(folder)
            if name not in (names := json.loads(listing.read_bytes())):  # else the run deleted it
                self._link(original, place)
                listing.write_text(json.dumps([*names, name]), encoding="utf-8")
        return link_target(place)

    def _listing_of(self, place: str) -> Path:
        return Path(self.folder, "listings", hashlib.sha256(os.fsencode(place)).hexdigest())

    def _link(self, original: str, place: str) -> None:
        """Make a placeholder. A link of the user's stays a link, and leads into the mirror."""
        target = original
        if os.path.islink(original):
            target = os.readlink(original).removeprefix("\\\\?\\")
            target = self.mirror(target) if os.path.isabs(target) else target
        try:
            os.symlink(target, place)
        except OSError:
            with open(place, "xb") as stub:
                stub.write(_STUB + os.fsencode(target))

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Let one thread of one process change the mirror. Making a folder is atomic anywhere."""
        lock = os.path.join(self.folder, "lock")
        while True:
            try:
                os.mkdir(lock)
                break
            except FileExistsError:
                time.sleep(0.001)
        try:
            yield
        finally:
            os.rmdir(lock)


def link_target(place: str) -> str | None:
    """Return where a link or a placeholder leads, or None for anything else."""
    with suppress(OSError, ValueError):
        return os.readlink(place).removeprefix("\\\\?\\")
    with suppress(OSError, ValueError):
        if os.path.isfile(place) and len(_STUB) < os.path.getsize(place) < 4096:
            content = Path(place).read_bytes()
            if content.startswith(_STUB):
                return os.fsdecode(content.removeprefix(_STUB))
    return None


def is_inside(path: str, folders: Iterable[str]) -> bool:
    inside = tuple(os.path.normcase(os.path.join(folder, "")) for folder in folders)
    return os.path.normcase(path + os.sep).startswith(inside)
