"""Runs a script under the recorder, as `python` would run it."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType

from autograd_clinic.facts.recording import Recording
from autograd_clinic.recorder import Recorder

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))


class _Enough(BaseException):
    """Not an Exception, so that a script's `except Exception` does not swallow it."""


@dataclass
class Outcome:
    recording: Recording
    ending: str
    crashed: bool = False


def run_script(code: CodeType, argv: list[str], steps: int, seconds: float | None) -> Outcome:
    deadline = time.monotonic() + seconds if seconds else float("inf")

    def stop_when_enough(recording: Recording) -> None:
        if recording.step_count >= steps:
            raise _Enough(f"Stopped the script after {steps} optimizer step{'s' * (steps != 1)}.")
        if time.monotonic() > deadline:
            raise _Enough(f"Stopped the script after {seconds:g} s.")

    recorder = Recorder(stop_when_enough)
    outcome = Outcome(recorder.recording, "The script ran to its end.")
    try:
        with _as_main(code.co_filename, argv) as main, recorder.running(), _alarm(seconds):
            exec(code, vars(main))
    except _Enough as enough:
        outcome.ending = str(enough)
    except KeyboardInterrupt:
        outcome.ending = "The script was interrupted."
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            outcome.ending, outcome.crashed = f"The script exited with {leaving.code!r}.", True
    except Exception as error:
        _print_traceback(error)
        outcome.ending, outcome.crashed = f"The script crashed with {type(error).__name__}.", True
    return outcome


@contextmanager
def _as_main(file: str, argv: list[str]) -> Iterator[ModuleType]:
    main = ModuleType("__main__")
    main.__file__ = file
    before = sys.argv, sys.path[:], sys.modules["__main__"], sys.stdout, sys.stderr
    sys.argv, sys.modules["__main__"] = argv, main
    sys.path.insert(0, str(Path(file).resolve().parent))
    try:
        yield main
    finally:
        sys.argv, sys.path[:], sys.modules["__main__"], sys.stdout, sys.stderr = before


@contextmanager
def _alarm(seconds: float | None) -> Iterator[None]:
    """Also stop a script that never steps. Windows has no alarm, and checks only at each step."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not (seconds and hasattr(signal, "setitimer") and is_main_thread):
        yield
        return

    def ring(*_: object) -> None:
        raise _Enough(f"Stopped the script after {seconds:g} s.")

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1.0)  # again, should a bare `except` catch it
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _print_traceback(error: Exception) -> None:
    """As Python would print it, without this package's frames."""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        f for f in summary.stack if not f.filename.startswith(PACKAGE_FOLDER + os.sep)
    ]
    print("".join(summary.format()), end="", file=sys.stderr)
