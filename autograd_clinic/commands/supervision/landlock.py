"""Has Linux refuse the writes that were not redirected, such as a native library's.

Landlock needs no privileges: https://docs.kernel.org/userspace-api/landlock.html
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION = _PATH_BENEATH = 1
_SET_NO_NEW_PRIVILEGES = 38
_WRITE_FILE, _REMOVE_FOLDER, _REMOVE_FILE, _MAKE_FOLDER = 1 << 1, 1 << 4, 1 << 5, 1 << 7
_MAKE_FILE, _MAKE_LINK, _MOVE, _TRUNCATE = 1 << 8, 1 << 12, 1 << 13, 1 << 14
_ON_FILES = _WRITE_FILE | _TRUNCATE
_ALL = _ON_FILES | _REMOVE_FOLDER | _REMOVE_FILE | _MAKE_FOLDER | _MAKE_FILE | _MAKE_LINK | _MOVE


def is_available() -> bool:
    """Return True on Linux 6.2 and later. Before that, Landlock could not stop a truncation."""
    return sys.platform == "linux" and _system_call(_CREATE_RULESET, 0, 0, _ASK_FOR_VERSION) >= 3


def allow_writes_only_in(paths: Iterable[str]) -> None:
    """Forbid other writes, for good, in this process and all that it starts."""
    rules = _system_call(_CREATE_RULESET, struct.pack("Q", _ALL), 8, 0)
    for path in paths:
        with suppress(OSError):
            descriptor = os.open(path, os.O_PATH)
            rule = struct.pack("=Qi", _ALL if os.path.isdir(path) else _ON_FILES, descriptor)
            _system_call(_ADD_RULE, rules, _PATH_BENEATH, rule, 0)
    ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    _system_call(_RESTRICT_SELF, rules, 0)


def _system_call(*arguments: int | bytes) -> int:
    values = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    return int(ctypes.CDLL(None).syscall(*values))
