"""Makes the file functions of this Python process work on the scratch folder."""

import builtins
import functools
import io
import os
import re
import sys
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from autograd_clinic.commands.supervision.listing import Listing
from autograd_clinic.commands.supervision.scratch import Access, Scratch, is_inside
from autograd_clinic.commands.supervision.shell import redirect_command
from autograd_clinic.diagnosis.facts.imports import after_import

READ, NAME, WRITE, REPLACE = Access.READ, Access.NAME, Access.WRITE, Access.REPLACE
# Functions of `os` whose first argument is a path, and what they do with it.
_OS_FUNCTIONS = {
    READ: "stat lstat access readlink listdir statvfs getxattr listxattr",
    NAME: "mkdir mkfifo remove unlink",
    WRITE: "rmdir chdir truncate chmod lchmod chown lchown chflags utime setxattr removexattr",
}
_ON_THE_LINK_ITSELF = ("lstat", "readlink", "rmdir", "lchmod", "lchown", "islink", "lexists")
# What `open` does, by the first of these that its mode holds. "w-" is h5py's "x".
_MODES = {"x": NAME, "w-": NAME, "w": REPLACE, "a": WRITE, "+": WRITE}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT

# It is given a call's positional and keyword arguments, and changes them in place.
Rewrite = Callable[[list[Any], dict[str, Any]], None]


class _BuiltinReplacement:
    """Acts like a built-in function: it pickles by name, and never becomes a method."""

    def __init__(self, original: Any, replacement: Callable[..., Any], module: str) -> None:
        functools.update_wrapper(self, original)
        self.__module__, self._replacement = module, replacement

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._replacement(*args, **kwargs)

    def __reduce__(self) -> str:
        return vars(self)["__name__"]


class _CountsBaseInstances(type):
    """Metaclass of our `FileIO`. Instances of the real one still pass `isinstance`."""

    def __instancecheck__(cls, thing: object) -> bool:
        is_the_replacement = type(cls.__base__) is not _CountsBaseInstances
        return type.__instancecheck__(cls.__mro__[1] if is_the_replacement else cls, thing)


class Redirection:
    def __init__(self, scratch: Scratch) -> None:
        self.scratch = scratch
        self._thread = threading.local()
        self._opened: dict[int, str] = {}  # for calls that name a folder by its descriptor

    def install(self) -> None:
        self._redirect_python()
        after_import("subprocess", self._redirect_subprocess)
        # These libraries open files in C, C++ or Rust, without Python's functions.
        after_import("sqlite3", self._redirect_sqlite)
        after_import("safetensors", self._redirect_safetensors)
        after_import("h5py", self._redirect_hdf5)

    def redirect_torch(self) -> None:
        from autograd_clinic.diagnosis.facts.torch_internals import native_readers, native_writers

        for owner, name in native_writers():
            self._patch(owner, name, self._path_at(1, "filename", REPLACE))
        for owner, name, position in native_readers():
            self._patch(owner, name, self._path_at(position, "filename", READ))

    def locate(self, path: Any, access: Access, follow: bool = True, dir_fd: Any = None) -> Any:
        """Return what to pass on in place of `path`. A descriptor stays as it is."""
        if not isinstance(path, (str, bytes, os.PathLike)) or not (name := os.fsdecode(path)):
            return path
        with self._unredirected():
            if dir_fd is not None:
                name = os.path.join(self._opened.get(dir_fd, f"/dev/fd/{dir_fd}"), name)
            place = self.scratch.locate(name, access, follow and access is not NAME)
        if dir_fd is None and place == os.path.abspath(name) and not name.endswith(os.sep):
            return path  # so that `file.name` and error messages are as under `python`
        return os.fsencode(place) if isinstance(path, bytes) else place

    def _redirect_python(self) -> None:
        rewrites: dict[tuple[Any, str], Rewrite] = {
            (os, name): self._path_at(0, "path", access, name not in _ON_THE_LINK_ITSELF)
            for access, names in _OS_FUNCTIONS.items()
            for name in names.split()
            if hasattr(os, name)
        }
        if sys.platform == "win32":  # where these do not go through `os.stat` and `open`
            import _winapi

            for name in ("exists", "isfile", "isdir", "islink", "lexists"):
                follow = name not in _ON_THE_LINK_ITSELF
                rewrites[os.path, name] = self._path_at(0, "path", READ, follow)
            if hasattr(_winapi, "CopyFile2"):
                rewrites[_winapi, "CopyFile2"] = self._two_paths(READ, REPLACE)
        rewrites |= {
            (builtins, "open"): self._path_and_mode(0, "file"),
            (os, "rename"): self._two_paths(NAME, NAME),
            (os, "replace"): self._two_paths(NAME, NAME),
            (os, "link"): self._two_paths(WRITE, NAME),
            (os, "symlink"): self._rewrite_symlink,
            (os, "system"): self._command_at(0, "command"),
            (os, "execv"): self._command_at(1, "argv"),
            (os, "execve"): self._command_at(1, "argv"),
        }
        patches = {
            (owner, name): self._rewritten(getattr(owner, name), rewrite)
            for (owner, name), rewrite in rewrites.items()
        }
        patches[os, "open"] = functools.partial(self._open, os.open)
        patches[os, "scandir"] = functools.partial(self._scandir, os.scandir)
        _replace_everywhere(patches)
        # Some versions of `torch.save` open their file with this.
        file_class = _CountsBaseInstances("FileIO", (io.FileIO,), {"__module__": "io"})
        self._patch(file_class, "__init__", self._path_and_mode(1, "file"))
        vars(io)["FileIO"] = file_class

    def _redirect_subprocess(self, subprocess: Any) -> None:
        def rewrite(args: list[Any], kwargs: dict[str, Any]) -> None:
            self._path_at(10, "cwd", WRITE)(args, kwargs)
            self._command_at(1, "args")(args, kwargs)

        self._patch(subprocess.Popen, "__init__", rewrite)

    def _redirect_sqlite(self, sqlite3: Any) -> None:
        def database(name: Any) -> Any:
            if not isinstance(name, (str, bytes, os.PathLike)):
                return name
            path, uri = os.fsdecode(name), None
            if path.startswith("file:"):
                uri = urllib.parse.urlsplit(path)
                path = urllib.parse.unquote(uri.path)
                path = path.lstrip("/") if re.match("/[A-Za-z]:", path) else path
            if path in ("", ":memory:"):
                return name
            for suffix in ("-wal", "-shm", "-journal"):  # SQLite's own files beside the database
                self.locate(path + suffix, WRITE)
            place = self.locate(path, WRITE)
            return f"file:{urllib.parse.quote(place)}?{uri.query}" if uri else place

        for module in (sqlite3, sqlite3.dbapi2):
            self._patch(module, "connect", lambda a, k: _change(a, k, 0, "database", database))

    def _redirect_safetensors(self, safetensors: Any) -> None:
        self._patch(safetensors, "serialize_file", self._path_at(1, "filename", REPLACE))
        self._patch(safetensors, "safe_open", self._path_at(0, "filename", READ))

    def _redirect_hdf5(self, h5py: Any) -> None:
        self._patch(h5py.File, "__init__", self._path_and_mode(1, "name"))

    def _patch(self, owner: Any, name: str, rewrite: Rewrite) -> None:
        setattr(owner, name, self._rewritten(getattr(owner, name), rewrite))

    def _rewritten(self, original: Callable[..., Any], rewrite: Rewrite) -> Callable[..., Any]:
        @functools.wraps(original, updated=())
        def redirected(*args: Any, **kwargs: Any) -> Any:
            changed = list(args)
            if not self._is_unredirected():
                rewrite(changed, kwargs)
            return original(*changed, **kwargs)

        return redirected

    def _path_at(self, position: int, keyword: str, access: Access, follow: bool = True) -> Rewrite:
        def rewrite(args: list[Any], kwargs: dict[str, Any]) -> None:
            options = follow and kwargs.get("follow_symlinks", True), kwargs.get("dir_fd")
            _change(args, kwargs, position, keyword, lambda p: self.locate(p, access, *options))

        return rewrite

    def _path_and_mode(self, position: int, keyword: str) -> Rewrite:
        def rewrite(args: list[Any], kwargs: dict[str, Any]) -> None:
            mode = str(args[position + 1] if len(args) > position + 1 else kwargs.get("mode"))
            access = next((_MODES[letter] for letter in _MODES if letter in mode), READ)
            self._path_at(position, keyword, access)(args, kwargs)

        return rewrite

    def _two_paths(self, source: Access, destination: Access) -> Rewrite:
        def rewrite(args: list[Any], kwargs: dict[str, Any]) -> None:
            for position, (name, access) in enumerate([("src", source), ("dst", destination)]):
                dir_fd = kwargs.get(f"{name}_dir_fd")
                locate = functools.partial(self.locate, access=access, dir_fd=dir_fd)
                _change(args, kwargs, position, name, locate)

        return rewrite

    def _rewrite_symlink(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        def into_the_mirror(target: Any) -> Any:
            name = os.fsdecode(target)
            is_real = os.path.isabs(name) and not is_inside(name, [self.scratch.folder])
            return self.scratch.mirror(name) if is_real else target

        _change(args, kwargs, 0, "src", into_the_mirror)
        self._path_at(1, "dst", NAME)(args, kwargs)

    def _open(self, original: Any, path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
        if not self._is_unredirected():
            access = WRITE if flags & _WRITING else READ
            if flags & os.O_EXCL:
                access = NAME
            elif flags & os.O_TRUNC:
                access = REPLACE
            follow = not flags & getattr(os, "O_NOFOLLOW", 0)
            path = self.locate(path, access, follow, kwargs.get("dir_fd"))
        descriptor: int = original(path, flags, *args, **kwargs)
        self._opened[descriptor] = os.path.abspath(os.fsdecode(path))
        return descriptor

    def _scandir(self, original: Any, path: Any = None) -> Any:
        if self._is_unredirected() or isinstance(path, int):
            return original(path)
        path = os.curdir if path is None else os.fspath(path)
        place = os.fsdecode(self.locate(path, READ))
        with self._unredirected(), suppress(OSError):
            if not self.scratch.is_mirrored(place) and os.path.samefile(place, path):
                return original(path)  # such as a large data set, which has no placeholders
        return Listing(path)

    def _command_at(self, position: int, keyword: str) -> Rewrite:
        def rewrite(args: list[Any], kwargs: dict[str, Any]) -> None:
            folder = os.path.abspath(os.fsdecode(kwargs.get("cwd") or os.curdir))
            redirect = functools.partial(redirect_command, self.scratch, folder=folder)
            with self._unredirected():
                _change(args, kwargs, position, keyword, redirect)

        return rewrite

    def _is_unredirected(self) -> bool:
        return getattr(self._thread, "is_locating", False)

    @contextmanager
    def _unredirected(self) -> Iterator[None]:
        """Switch the redirection off in this thread, because `Scratch` needs the real files."""
        before, self._thread.is_locating = self._is_unredirected(), True
        try:
            yield
        finally:
            self._thread.is_locating = before


def _change(
    args: list[Any], kwargs: dict[str, Any], position: int, keyword: str, how: Callable[[Any], Any]
) -> None:
    """Change one argument, whether it was passed by position or by keyword."""
    if len(args) > position:
        args[position] = how(args[position])
    elif keyword in kwargs:
        kwargs[keyword] = how(kwargs[keyword])


def _replace_everywhere(patches: dict[tuple[Any, str], Callable[..., Any]]) -> None:
    """Apply the patches, also where a module has its own name for one, as `glob` has."""
    replacements = {
        id(getattr(owner, name)): _BuiltinReplacement(getattr(owner, name), patch, owner.__name__)
        for (owner, name), patch in patches.items()
    }
    used_by_imports = ("posix", "nt", "_io")
    modules = [module for name, module in sys.modules.items() if name not in used_by_imports]
    members = [value for module in modules for value in getattr(module, "__dict__", {}).values()]
    for holder in (*modules, *(member for member in members if isinstance(member, type))):
        for name, value in list(getattr(holder, "__dict__", {}).items()):
            function = value.__func__ if isinstance(value, staticmethod) else value
            if id(function) in replacements:
                setattr(holder, name, replacements[id(function)])
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        abilities.update([replacements.get(id(function), function) for function in abilities])
