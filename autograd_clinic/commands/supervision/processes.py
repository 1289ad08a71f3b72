"""Finds and ends every process of a run, even if the supervisor itself is killed."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from autograd_clinic.commands.supervision.status_dir import VARIABLE, StatusDir


def is_alive(process: psutil.Process | int) -> bool:
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class ProcessTree:
    """The run's processes, found by parent and by a variable. Either alone can miss some."""

    def __init__(self, status_dir: StatusDir, root: int) -> None:
        self._mark = str(status_dir.folder)
        self._members: set[psutil.Process] = set()
        with suppress(psutil.NoSuchProcess):
            self._members.add(psutil.Process(root))

    def note_children(self) -> None:
        self._members = set(filter(is_alive, self._members))
        for member in list(self._members):
            with suppress(psutil.Error):
                if not self._members.intersection([member.parent()]):
                    self._members.update(member.children(recursive=True))

    def living(self) -> list[psutil.Process]:
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError, SystemError):  # macOS can raise the last
                if process.environ().get(VARIABLE) == self._mark:
                    self._members.add(process)
        self.note_children()
        return [member for member in self._members if member.pid != os.getpid()]

    def kill(self) -> set[int]:
        """Kill them all, and return their ids. No SIGTERM: its handler may save a checkpoint."""
        killed: set[int] = set()
        while members := [member for member in self.living() if member.pid not in killed]:
            # This helper of multiprocessing's frees shared memory once the others have gone.
            others = [member for member in members if not _is_resource_tracker(member)]
            if not others:
                members = _still_alive(members)
            # Parents first, so that none sees its workers die.
            for member in sorted(others or members, key=lambda member: member.pid):
                killed.add(member.pid)
                with suppress(psutil.Error):
                    member.kill()
            _still_alive(others or members)
        return killed


def _still_alive(processes: Iterable[psutil.Process], seconds: float = 3) -> list[psutil.Process]:
    """Wait for the processes to end, and return the others. A zombie counts as ended."""
    deadline = time.monotonic() + seconds
    while (alive := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return alive


def _is_resource_tracker(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return "multiprocessing.resource_tracker" in " ".join(process.cmdline())
    return False


@contextmanager
def watchdog(status_dir: StatusDir, root: int) -> Iterator[None]:
    """Run this module as a process that cleans up when its standard input, our pipe, closes."""
    command = [sys.executable, "-m", __name__, str(status_dir.folder), str(root)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command,
        cwd=Path(__file__).parents[3],
        stdin=subprocess.PIPE,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    ) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    orphaned = Path(sys.argv[1])
    processes = ProcessTree(StatusDir(orphaned), int(sys.argv[2]))
    sys.stdin.read()
    processes.kill()
    shutil.rmtree(orphaned.parent, ignore_errors=True)
