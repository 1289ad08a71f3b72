"""Runs inside each Python process of a diagnosed program: redirects, records and reports."""

import atexit
import gc
import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from autograd_clinic.commands.limits import reason_to_stop
from autograd_clinic.commands.supervision.redirect import Redirection
from autograd_clinic.commands.supervision.scratch import Scratch
from autograd_clinic.commands.supervision.status_dir import (
    PROBE_LOG,
    VARIABLE,
    Phase,
    Status,
    StatusDir,
)
from autograd_clinic.diagnosis.facts.imports import around_import

if TYPE_CHECKING:
    from autograd_clinic.diagnosis.recorder import Recorder

# Reports along the way, which stand if the interpreter crashes, may take this much of the run.
FREE_SECONDS, FRACTION_FOR_REPORTS = 2.0, 0.2


def start() -> None:
    folder = Path(os.environ[VARIABLE])
    if folder.is_dir():
        Monitor(StatusDir(folder)).connect()


class Monitor:
    def __init__(self, status_dir: StatusDir) -> None:
        self.status_dir, self.settings = status_dir, status_dir.settings()
        self.scratch = Scratch(**self.settings.scratch)
        self.redirection = Redirection(self.scratch)
        self.recorder: Recorder | None = None
        self.recording_is_on = ExitStack()
        self._begin_process()

    def connect(self) -> None:
        self.redirection.install()
        self._unmirror_stderr()
        os.environ.setdefault("TORCHDYNAMO_DISABLE", "1")  # compiled code cannot be watched
        around_import("torch", self._importing_torch)
        # An audit hook would see the error too, but it slows every `id()` of the recorder.
        sys.excepthook = partial(self._on_uncaught, sys.excepthook)
        atexit.register(self._end)  # the first to be registered runs last
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin_process)
        exit_at_once = os._exit

        def _exit(status: int) -> NoReturn:
            self._end()
            exit_at_once(status)

        os._exit = _exit
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)  # or a killed process loses its output

    def _unmirror_stderr(self) -> None:
        """Make tracebacks and warnings name the user's own file, and not its scratch copy."""
        if sys.stderr is not None:
            write, source = sys.stderr.write, r'[^\n"]*\.(py|ipynb)\b'
            vars(sys.stderr)["write"] = lambda text: write(self.scratch.unmirror(text, source))

    def _begin_process(self) -> None:
        """Start this process's status. A forked worker counts only its own steps."""
        self.pid, self.lock, self.status = os.getpid(), threading.RLock(), Status()
        self.inherited, self.reported = self._counts(), self._evidence()
        self.started = time.monotonic()
        self.seconds_reporting = 0.0
        self.memory = self.status_dir.open_status()

    @contextmanager
    def _importing_torch(self) -> Iterator[None]:
        with self._phase(Phase.IMPORTING):
            yield
            from autograd_clinic.diagnosis.facts import sites
            from autograd_clinic.diagnosis.recorder import Recorder

            self.redirection.redirect_torch()
            sites.working_folder = self.scratch.mirror(self.settings.folder)
            if not self.settings.probe:
                self.recorder = Recorder(at_safe_point=self._at_safe_point)
                self.reported = self._evidence()
                self.recording_is_on.enter_context(self.recorder.running())
        if self.settings.probe:
            from autograd_clinic.probes.in_a_script import playing

            log = self.status_dir.folder / PROBE_LOG
            self.recording_is_on.enter_context(playing(log, *self.settings.probe))

    @contextmanager
    def _phase(self, phase: Phase) -> Iterator[None]:
        before = self.status.phase
        self._publish(phase)
        try:
            yield
        finally:
            self._publish(before)

    def _publish(self, phase: int) -> None:
        self.status.phase = phase
        self.status_dir.write_status(self.memory, self.status)

    def _counts(self) -> tuple[int, int]:
        if self.recorder is None:
            return 0, 0
        return self.recorder.recording.total_steps, self.recorder.recording.total_passes

    def _evidence(self) -> object:
        return self.recorder and self.recorder.recording.evidence

    def _at_safe_point(self) -> None:
        """After each backward pass and step: publish the counts, and stop or report if due."""
        with self.lock:
            status, now = self.status, time.monotonic()
            steps, passes = (total - old for total, old in zip(self._counts(), self.inherited))
            status.passes_since_step += passes - status.passes
            if steps > status.steps:
                status.passes_since_step = 0
            status.steps, status.passes = steps, passes
            status.has_unreported = self._evidence() != self.reported
            self._publish(Phase.RUNNING)
            if why := reason_to_stop(self.settings.steps, steps, status.passes_since_step):
                self._stop(why)
            if self.status_dir.is_stopping():
                self._stop("")
            allowed = FREE_SECONDS + FRACTION_FOR_REPORTS * (now - self.started)
            if status.has_unreported and self.seconds_reporting < allowed:
                self._report()
                self.seconds_reporting += time.monotonic() - now

    def _report(self) -> None:
        has_news = self._counts() != self.inherited or self._evidence() != self.reported
        if self.recorder is None or not has_news:
            return
        from autograd_clinic.diagnosis.report.watching import Report

        # A full disk, or a bug of ours, must not become the script's exception.
        with self._phase(Phase.JUDGING), suppress(Exception):
            settings, evidence = self.settings, self._evidence()
            mirrored = map(self.scratch.mirror, filter(os.path.isabs, settings.accept))
            report = Report(self.recorder.recording, [*settings.accept, *mirrored])
            data = report._as_data(settings.draw, settings.loss)
            self.status_dir.write_report(self._with_original_paths(data))
            self.reported, self.status.has_unreported = evidence, False

    def _with_original_paths(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self._with_original_paths(value) for key, value in data.items()}
        if isinstance(data, (list, tuple)):
            return list(map(self._with_original_paths, data))
        return self.scratch.unmirror(data) if isinstance(data, str) else data

    def _stop(self, why: str) -> NoReturn:
        """Report, and wait to be killed. Raising would run `finally:` blocks, which may save."""
        with self.lock:
            self._publish(Phase.JUDGING)
            with suppress(OSError):  # the supervisor reports a full disk
                self.status_dir.ask_to_stop(why)
            self._report()
            _flush_open_files()
            self._publish(Phase.WAITING)
            while True:
                with suppress(BaseException):  # a handler of the script's may raise anything
                    time.sleep(1)

    def _on_uncaught(self, show: Callable[..., object], *details: Any) -> None:
        self._note_uncaught(details[1])
        show(*details)

    def _note_uncaught(self, error: BaseException | None) -> None:
        if error is not None and self.recorder is not None and not self.recorder.recording.error:
            with suppress(Exception):
                self.recorder.note_uncaught(error)

    def _end(self) -> None:
        if os.getpid() != self.pid:
            return  # forked by native code, which runs no Python handler
        with self.lock:
            self._publish(Phase.JUDGING)
            self._note_uncaught(getattr(sys, "last_value", None))  # if our hook was replaced
            with suppress(Exception):  # in another thread, there is no mode to leave
                self.recording_is_on.close()
            self._report()
            self._publish(Phase.ENDED)


def _flush_open_files() -> None:
    for thing in gc.get_objects():
        if type(thing) in (io.TextIOWrapper, io.BufferedWriter):
            with suppress(Exception):
                if thing.writable() and thing.seekable():  # a full pipe would block for ever
                    thing.flush()
    with suppress(Exception):
        sys.stdout.flush()
