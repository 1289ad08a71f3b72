"""Prepares the command line of another program, such as `rm`, whose writes Python cannot see."""

import os
import re
import shlex
import sys
from contextlib import suppress
from typing import Any

from autograd_clinic.commands.supervision.scratch import Access, Scratch, is_inside

_PATH_CHARACTER = r"""(?:\\ |[^\s"'`;&|<>()=*?\[\]{}$,])"""


def redirect_command(scratch: Scratch, command: Any, folder: str) -> Any:
    """Copy the project's files that `command` names, and point its absolute paths at the copies.

    `command` is a line for a shell or a list of arguments, and will run in `folder`.
    """
    if not isinstance(command, (str, bytes, os.PathLike)):
        arguments = list(command)
        if arguments[:1] == [sys.executable]:
            return arguments  # it redirects itself
        return [redirect_command(scratch, argument, folder) for argument in arguments]
    text = os.fsdecode(command)
    with suppress(ValueError):  # an open quote
        for name in (text, *shlex.split(text)):  # a file's name may hold spaces
            _redirect_word(scratch, name, folder)

    def redirect(match: re.Match[str]) -> str:
        word = _redirect_word(scratch, match[0].replace("\\ ", " "), folder)
        return word.replace(" ", "\\ ") if "\\ " in match[0] else word

    # A project's path is one word, whatever it holds.
    starts = [*scratch.projects, *map(scratch.mirror, scratch.projects)]
    known = "|".join(map(re.escape, sorted(starts, key=len, reverse=True)))
    return re.sub(f"(?:{known}|{_PATH_CHARACTER}){_PATH_CHARACTER}*", redirect, text)


def _redirect_word(scratch: Scratch, word: str, folder: str) -> str:
    if word == sys.executable or not word.strip(os.sep):
        return word
    named = os.path.expanduser(word)
    path = os.path.join(folder, named)
    place = scratch.locate(path, Access.READ)
    originals = (scratch.unmirror(os.path.normpath(name)) for name in (path, place))
    if any(is_inside(original, scratch.projects) for original in originals):
        scratch.locate(path, Access.WRITE)
        place = scratch.locate(path, Access.NAME, follow=False)
    elif not _is_in_a_changed_folder(scratch, place):
        return word
    if not os.path.isabs(named):
        return word  # the program starts in the mirror
    return os.path.join(place, "") if word.endswith(os.sep) else place


def _is_in_a_changed_folder(scratch: Scratch, place: str) -> bool:
    """Return True if the mirror has the path's folder. Text such as sed's `/a/d` has none."""
    folder = os.path.dirname(place)
    is_the_root = not os.path.basename(scratch.unmirror(folder))
    return is_inside(folder, [scratch.folder]) and not is_the_root and os.path.isdir(folder)
