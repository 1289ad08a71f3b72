"""Chooses the Python that runs a diagnosed program: the one that has the program's packages."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

from autograd_clinic.commands import CommandError
from autograd_clinic.commands.terminal import print_notice

OLDEST = (3, 11)
_IMPORT = re.compile(r"^\s*(?:import|from)\s+([A-Za-z_]\w*)", re.MULTILINE)
# Any Python can run this. It looks for the packages, and imports none of them.
_INSPECT_PYTHON = """\
import sys
if sys.path[:1] == [""]: del sys.path[0]
import importlib.util
print("%d.%d" % sys.version_info[:2])
print(" ".join(n for n in sys.argv[1:] if n in sys.modules or importlib.util.find_spec(n)))
print(sys.prefix)
"""


@dataclass
class Python:
    path: str
    version: tuple[int, ...]
    packages: set[str]  # those of the program's that it has
    prefix: str

    def why_too_old(self) -> str:
        if self.version >= OLDEST:
            return ""
        version, oldest = (".".join(map(str, numbers)) for numbers in (self.version, OLDEST))
        return f"{self.path} is Python {version}, and the diagnosis needs {oldest} or later"


def choose_python(named: str | None, source: str) -> str:
    """Return `named`, or else the terminal's `python` unless ours has more of the imports."""
    wanted = sorted({"torch", *_IMPORT.findall(source)})
    if named is not None:
        if (python := _inspect(shutil.which(named), wanted)) is None:
            raise CommandError(f"--python {named} is not a Python 3 that can be run")
        if reason := python.why_too_old():
            raise CommandError(reason)
        return python.path
    theirs = _inspect(shutil.which("python") or shutil.which("python3"), wanted)
    if theirs is None or "torch" not in theirs.packages or theirs.prefix == sys.prefix:
        return sys.executable
    ours = _inspect(sys.executable, wanted)
    lead = len(theirs.packages) - len(ours.packages if ours else ())
    # Whoever types `python -m autograd_clinic` has named a Python already.
    if lead < 0 or (lead == 0 and "-m" in sys.orig_argv[1:2]):
        return sys.executable
    if reason := theirs.why_too_old():
        print_notice(f"{reason}, so the script runs under {sys.executable}")
        return sys.executable
    print_notice(f"the script runs under {theirs.path}. To choose another Python, pass --python.")
    return theirs.path


def _inspect(path: str | None, packages: list[str]) -> Python | None:
    """Ask a Python for its version, and which of `packages` it has. Return None if that fails."""
    if path is None:
        return None
    try:
        answer = subprocess.run(
            [path, "-c", _INSPECT_PYTHON, *packages],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=30,
        )
        version, found, prefix = os.fsdecode(answer.stdout).splitlines()[-3:]
        numbers = tuple(map(int, version.split(".")))
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return Python(os.path.abspath(path), numbers, set(found.split()), prefix)
