"""The `%%diagnose` cell magic: it records the cell, stops it at a limit, and shows the report."""

import _thread
import argparse
import ast
import linecache
import shlex
import sys
import threading
import time
from contextlib import nullcontext
from types import FrameType
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import DisplayHandle, display

from autograd_clinic.commands import CommandError, limits
from autograd_clinic.commands.backups import Backups
from autograd_clinic.commands.notebook import WRAPPING_MAGICS
from autograd_clinic.diagnosis.drawing.picture import GraphvizError
from autograd_clinic.diagnosis.facts.cells import remember_execution_count
from autograd_clinic.diagnosis.facts.text import escape_control_codes
from autograd_clinic.diagnosis.recorder import Recorder
from autograd_clinic.diagnosis.recorder.locator import is_plumbing
from autograd_clinic.diagnosis.report.watching import Report

FIRST_PROGRESS_SECONDS, GRACE_SECONDS = 5.0, 2.0
STILL_RUNNING = "The cell is still running. Interrupt the kernel to stop it and get the report."


class _LimitReached(BaseException):
    """Stops the cell. It is no `Exception`, so that `except Exception` does not catch it."""


class CellInterrupted(KeyboardInterrupt):
    """Stops "Run All", as an interrupt does, but with one line in place of a traceback."""

    def _render_traceback_(self) -> list[str]:
        return ["KeyboardInterrupt: the report above covers the cell up to the interrupt."]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message}. It takes --steps, --seconds, --accept and --loss.")


def register(shell: Any) -> None:
    """Add the magic to an IPython shell."""

    def diagnose(line: str, cell: str) -> object:
        """Run the cell, then show the findings and the marked graph.

        %%diagnose [--steps N] [--seconds S] [--accept KIND] [--loss NAME|LINE]
        """
        parser = _Parser(add_help=False, allow_abbrev=False)
        limits.add_shared_arguments(parser)
        try:
            options = parser.parse_args(shlex.split(line, comments=True))
            limits.check_shared_arguments(options)
        except (CommandError, ValueError) as error:
            raise UsageError(f"%%diagnose: {error}") from None
        cell = WRAPPING_MAGICS.sub(r"\1", cell)
        # The leading newline stands for the magic's own line, so that numbers match the cell's.
        source = "\n" * (1 + len(cell) - len(cell.lstrip("\n"))) + shell.transform_cell(cell)
        file = shell.compile.cache(source)
        remember_execution_count(file, shell)
        return _CellRun(options).run(ast.parse(source, file), file, shell)

    shell.register_magic_function(diagnose, "cell")


class _CellRun:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.recorder = Recorder(at_safe_point=self._at_safe_point)
        self.report = Report(self.recorder.recording, options.accept)
        self.start, self.next_progress = time.monotonic(), FIRST_PROGRESS_SECONDS
        self.steps = self.passes_at_step = 0
        self.stopped = ""  # why, once a limit has been reached
        self.is_over, self.lock = threading.Event(), threading.Lock()
        self.thread = threading.current_thread()
        self.backups = Backups()
        self.progress: DisplayHandle | None = None

    def run(self, cell: ast.Module, file: str, shell: Any) -> object:
        """Run the cell and show the report. Return its last expression's value, as a cell does."""
        parts = []
        if cell.body and isinstance(last := cell.body[-1], ast.Expr):
            cell.body.pop()
            parts.append(compile(ast.Expression(last.value), file, "eval"))
        parts.insert(0, compile(cell, file, "exec"))
        value, is_interrupted = None, False
        has_limit = self.options.steps or self.options.seconds
        tracer = sys.gettrace()
        threading.Thread(target=self._keep_time, daemon=True).start()
        try:
            with self.backups.keeping() if has_limit else nullcontext(), self.recorder.running():
                try:
                    for part in parts:
                        value = eval(part, shell.user_global_ns, shell.user_ns)
                finally:
                    with self.lock:
                        self.is_over.set()
                    sys.settrace(tracer)
        except (_LimitReached, KeyboardInterrupt):
            is_interrupted = not self.stopped
        finally:
            self._show_report()
        if is_interrupted:
            raise CellInterrupted from None
        return value

    def _show_report(self) -> None:
        if self.progress is not None:
            self.progress.update({"text/plain": ""}, raw=True)
        if self.stopped:
            print(self.stopped.replace("the script", "the cell", 1))
        if sentence := self.backups.sentence():
            print(escape_control_codes(sentence))
        display(self.report)
        if self.recorder.recording.passes or self.report.findings:
            try:
                display(self.report.graph(self.options.loss))
            except (GraphvizError, ValueError) as error:
                print(error, file=sys.stderr)

    def _at_safe_point(self) -> None:
        """After each backward pass and step, stop at a limit, or show the findings so far."""
        recording, elapsed = self.recorder.recording, time.monotonic() - self.start
        if threading.current_thread() is not self.thread:
            return
        if self.stopped:
            _break_out_of_except_blocks()
        if recording.total_steps > self.steps:
            self.steps, self.passes_at_step = recording.total_steps, recording.total_passes
        if why := self.stopped or self._limit_reached(elapsed):
            self.stopped = why
            raise _LimitReached
        if elapsed > self.next_progress:
            self.next_progress = 2 * elapsed
            summary = self.report._summary()
            plain = f"{STILL_RUNNING} So far:\n{summary.as_text()}"
            page = f"<p><i>{STILL_RUNNING} So far:</i></p>{summary.as_html()}"
            self._show_progress({"text/plain": plain, "text/html": page})

    def _limit_reached(self, elapsed: float) -> str:
        recording, seconds = self.recorder.recording, self.options.seconds
        if seconds and elapsed > seconds:
            return f"Stopped the script after {seconds:g} s."
        since_step = recording.total_passes - self.passes_at_step if recording.pass_count else 0
        return limits.reason_to_stop(self.options.steps, recording.total_steps, since_step)

    def _keep_time(self) -> None:
        """In a thread, interrupt a cell that passes its limit with no backward pass or step."""
        while not self.is_over.wait(0.25):
            elapsed = time.monotonic() - self.start
            if self.progress is None and elapsed > FIRST_PROGRESS_SECONDS + 1:
                text = f"{STILL_RUNNING} Nothing has been judged yet."
                self._show_progress({"text/plain": text})
            why = self._limit_reached(elapsed - GRACE_SECONDS)
            if why and not self.is_over.wait(GRACE_SECONDS / 2):
                with self.lock:
                    if not self.is_over.is_set() and self.thread is threading.main_thread():
                        self.stopped = why
                        _thread.interrupt_main()

    def _show_progress(self, bundle: dict[str, str]) -> None:
        with self.lock:
            if self.progress is not None:
                self.progress.update(bundle, raw=True)
            elif not self.is_over.is_set():
                self.progress = display(bundle, raw=True, display_id=True)


def _break_out_of_except_blocks() -> None:
    """The cell caught `_LimitReached`. Raise it again from its `except:` line."""

    def on_line(frame: FrameType, event: str, _: object) -> Any:
        line = linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip()
        if event == "line" and line.startswith(("except:", "except BaseException")):
            raise _LimitReached
        return on_line

    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not _CellRun.run.__code__:
        if not is_plumbing(frame.f_code.co_filename):
            frame.f_trace = on_line
        frame = frame.f_back
    sys.settrace(lambda *_: None)
