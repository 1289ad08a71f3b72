"""Starts the program, stops it at its limits, and collects what its monitors reported."""

import errno
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from autograd_clinic.commands import CommandError, limits
from autograd_clinic.commands.supervision import landlock
from autograd_clinic.commands.supervision.processes import ProcessTree, is_alive, watchdog
from autograd_clinic.commands.supervision.scratch import NO_ROOM, Access
from autograd_clinic.commands.supervision.status_dir import (
    VARIABLE,
    Phase,
    Settings,
    Status,
    StatusDir,
)
from autograd_clinic.commands.supervision.workspace import Workspace

POLL_SECONDS = 0.05
# How long a process gets to reach a safe point, or one that the script left behind to finish.
GRACE_SECONDS = 2.0
MAX_JUDGING_SECONDS = MAX_IMPORT_SECONDS = 120.0
NEARLY_FULL_BYTES = 2**20
_OVERTIME: dict[int, float] = {Phase.JUDGING: MAX_JUDGING_SECONDS, Phase.ENDED: 10.0}


@dataclass
class Program:
    python: str
    folder: Path  # to run it in
    script: str | None  # as it was typed. Without one, `arguments` start with "-m"
    arguments: list[str]
    may_write_in: list[Path]
    name: str


@dataclass
class RunResult:
    ending: str = "The script ran to its end."
    was_cut_short: bool = False
    failed: bool = False
    notes: list[str] = field(default_factory=list)  # on files and processes
    statuses: list[Status] = field(default_factory=list)
    reports: list[dict[str, Any]] = field(default_factory=list)


class Clock:
    """Counts the run's seconds against its limit, without the time that PyTorch's import took."""

    def __init__(self, seconds: float | None, has_default_limits: bool) -> None:
        self.elapsed = self.paused = 0.0
        self.limit = limits.WARM_UP_SECONDS if has_default_limits else seconds
        self.awaits_first_step = has_default_limits
        self.reason = f"after {self.limit or 0:g} s"
        self._last = time.monotonic()

    def tick(self, main: Status | None, steps: int) -> None:
        passed, self._last = time.monotonic() - self._last, time.monotonic()
        if main and main.phase == Phase.IMPORTING and self.paused < MAX_IMPORT_SECONDS:
            self.paused += passed
        else:
            self.elapsed += passed
        if steps and self.awaits_first_step:
            self.awaits_first_step, self.limit = False, self.elapsed + limits.DEFAULT_SECONDS
            self.reason = f"{limits.DEFAULT_SECONDS:g} s after its first step"

    @property
    def overtime(self) -> float:
        return self.elapsed - (self.limit or math.inf)

    @property
    def has_run_out(self) -> bool:
        return self.overtime >= 0


class Running(NamedTuple):
    child: subprocess.Popen
    status_dir: StatusDir
    processes: ProcessTree
    workspace: Workspace


@contextmanager
def started(program: Program, settings: Settings, is_quiet: bool = False) -> Iterator[Running]:
    """Start the program in a new scratch folder. Leaving kills it, and removes that folder.

    A quiet program has no input, and its errors go to the file `stderr` of the status folder.
    """
    starts = [program.folder, *([Path(program.script).resolve().parent] if program.script else [])]
    try:
        # A short name, because the path of a socket in it may have only about 100 characters.
        with Workspace(Path(tempfile.mkdtemp(prefix="clinic-")).resolve()) as workspace:
            workspace.prepare(starts, program.may_write_in)
            status_dir = StatusDir(workspace.folder / "status")
            status_dir.folder.mkdir()
            status_dir.write_settings(replace(settings, scratch=asdict(workspace.scratch)))
            child = _start(program, workspace, status_dir, is_quiet)
            processes = ProcessTree(status_dir, child.pid)
            try:
                with watchdog(status_dir, child.pid):
                    yield Running(child, status_dir, processes, workspace)
            finally:
                processes.kill()
                child.wait()
    except OSError as error:
        reason = NO_ROOM if error.errno in (errno.ENOSPC, errno.EDQUOT) else error
        raise CommandError(f"cannot run the script in a scratch folder: {reason}") from None


def supervise(program: Program, settings: Settings, clock: Clock) -> RunResult:
    """Run the program to its end or its limits, and leave only its outputs behind."""
    result = RunResult()
    with interrupts() as interrupted, started(program, settings) as running:
        child, status_dir, processes, workspace = running
        _follow(running, settings, clock, interrupted)
        result.was_cut_short = status_dir.is_stopping()
        _wait_for_the_rest(status_dir, processes, result.was_cut_short)
        status, killed = child.poll(), processes.kill()
        if result.was_cut_short:
            result.ending = status_dir.why_stopping()
        elif status:
            result.failed, result.ending = True, _describe_exit(status)
        if killed and not result.was_cut_short:
            result.notes.append(f"Stopped {len(killed)} process(es) that the script left running.")
        result.statuses = list(status_dir.statuses().values())
        result.reports = [report for _, report in sorted(status_dir.reports().items())]
        if result.failed and shutil.disk_usage(workspace.folder).free < NEARLY_FULL_BYTES:
            result.notes.append(f"The script may have failed because {NO_ROOM}.")
        result.notes += workspace.take_outputs()
    return result


def _start(
    program: Program, workspace: Workspace, status_dir: StatusDir, is_quiet: bool
) -> subprocess.Popen:
    folder = workspace.scratch.locate(str(program.folder), Access.WRITE)
    command = [program.python, *program.arguments]
    if program.script is not None:
        # Python finds the script's own modules beside the real file, so it must not be a link.
        copy = workspace.copy(os.path.abspath(program.script))
        command[1:1] = ["--", copy if os.path.isabs(program.script) else program.script]
    path = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH", "")]
    variables = {
        VARIABLE: str(status_dir.folder),
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "PWD": folder,
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(workspace.folder / "tmp")),
    }
    restrict = partial(landlock.allow_writes_only_in, workspace.writable())
    options: dict[str, Any] = {"preexec_fn": restrict if landlock.is_available() else None}
    with open(status_dir.folder / "stderr", "wb") as errors:
        if is_quiet:
            options |= {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
            variables["OMP_NUM_THREADS"] = "1"  # several run side by side
        return subprocess.Popen(command, cwd=folder, env=os.environ | variables, **options)


def _follow(
    running: Running, settings: Settings, clock: Clock, interrupted: threading.Event
) -> None:
    """Wait until the program ends or must stop, and show progress meanwhile."""
    child, status_dir, processes, _ = running
    next_look, next_progress = 0.0, 2.0
    while child.poll() is None and not status_dir.is_stopping():
        time.sleep(POLL_SECONDS)
        if interrupted.is_set():
            status_dir.ask_to_stop("The script was interrupted.")
        statuses = status_dir.statuses()
        steps = sum(status.steps for status in statuses.values())
        # On Windows, a virtual environment's `python` is a launcher, and the script is its child.
        main = statuses.get(child.pid) or next(iter(statuses.values()), None)
        clock.tick(main, steps)
        if main and clock.has_run_out and clock.overtime < _OVERTIME.get(main.phase, 0):
            continue  # it may be ending by itself
        if why := limits.reason_to_stop(settings.steps, steps, 0):
            status_dir.ask_to_stop(why)
        elif clock.has_run_out and child.poll() is None:
            status_dir.ask_to_stop(f"Stopped the script {clock.reason}.")
        seconds = clock.elapsed + clock.paused
        if seconds > next_look:
            next_look = seconds + 0.25
            processes.note_children()
        if seconds > next_progress and sys.stderr.isatty():
            next_progress = seconds + 5
            _show_progress(clock, steps, settings.steps)


def _show_progress(clock: Clock, steps: int, limit: int | None) -> None:
    state = f"{steps}{f' of {limit}' if limit else ''} optimizer steps"
    if not steps:
        state = "waiting for the first optimizer step"
    left = f", {clock.limit - clock.elapsed:.0f} s left" if clock.limit else ""
    print(f"autograd-clinic: {state}{left}. Ctrl+C gives the report now.", file=sys.stderr)


def _wait_for_the_rest(status_dir: StatusDir, processes: ProcessTree, was_cut_short: bool) -> None:
    start = time.monotonic()
    while (waited := time.monotonic() - start) < MAX_JUDGING_SECONDS:
        statuses = [status for pid, status in status_dir.statuses().items() if is_alive(pid)]
        if was_cut_short:
            is_busy = any(s.phase == Phase.RUNNING and (s.passes or s.steps) for s in statuses)
        else:
            is_busy = bool(processes.living())
        is_judging = any(status.phase == Phase.JUDGING for status in statuses)
        if not (is_judging or (is_busy and waited < GRACE_SECONDS)):
            return
        time.sleep(POLL_SECONDS)


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"Python was ended by signal {-status} ({signal.strsignal(-status)})."
    return f"The script exited with status {status}."


@contextmanager
def interrupts() -> Iterator[threading.Event]:
    """Turn Ctrl-C and other signals into a request to stop, which gives a report."""
    interrupted = threading.Event()
    names = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    # Under `nohup`, a hang-up stays ignored.
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, lambda *_: interrupted.set()) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
