"""Showing an error without stopping the notebook."""

import linecache
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path
from traceback import FrameSummary, extract_tb

from autograd_clinic.diagnosis import cell_name

Frame = tuple[str, int, str]  # a file, a line and a function


@contextmanager
def expect_error(fragment: str, traceback: bool = False) -> Iterator[None]:
    """Print the error that the block raises. Fail if there is none, or it lacks `fragment`.

    With `traceback`, the calls that led to it come first, and so do anomaly mode's.
    """
    if not fragment.strip():
        raise ValueError("expect_error needs a fragment of the message; an empty one matches all")
    try:
        with _printing_anomalies(traceback):
            yield
    except (RuntimeError, ValueError) as error:
        if fragment not in str(error):
            raise
        print_traceback(error, extract_tb(error.__traceback__) if traceback else ())
    else:
        raise AssertionError(
            f"Expected an error that says {fragment!r}, but the code ran without one. If you have "
            "just fixed the bug, well done: undo the fix to go on with the lesson."
        )


def print_traceback(error: Exception, calls: Iterable[FrameSummary]) -> None:
    if frames := [(call.filename, call.lineno or 0, call.name) for call in calls]:
        print("Traceback (most recent call last):", *_calls(frames), sep="\n")
    print(f"{type(error).__name__}: {(str(error).splitlines() or [''])[0]}")


@contextmanager
def _printing_anomalies(is_wanted: bool) -> Iterator[None]:
    """Print anomaly mode's traceback, which arrives as a warning, in our short form."""
    if not is_wanted:
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("always", "Error detected in")
        show_other = warnings.showwarning

        def show(message: Warning | str, *arguments: object, **options: object) -> None:
            text = str(message)
            if not text.startswith("Error detected in"):
                return show_other(message, *arguments, **options)  # type: ignore[arg-type]
            found = re.findall(r'File "(.+)", line (\d+), in (.+)', text)
            calls = _calls((file, int(line), function) for file, line, function in found)
            print(f"UserWarning: {text.splitlines()[0]}", *calls, "", sep="\n")

        warnings.showwarning = show
        yield


def _calls(frames: Iterable[Frame]) -> Iterator[str]:
    """Format the frames from the reader's first cell on, without Jupyter's calls or local paths."""
    frames = list(frames)
    previous = ""
    for file, line, function in list(dropwhile(lambda f: not cell_name(f[0]), frames)) or frames:
        is_top_level = function.startswith(("<module>", "<cell line"))  # the second in IPython 7
        inside = "" if is_top_level else f", in {function}"
        if cell_name(file):
            source = linecache.getline(file, line).strip()
            yield f"  {cell_name(file)}, line {line}{inside}\n    {source}"
        elif Path(file).parts[-3:] != ("nn", "modules", "module.py"):  # it only passes calls on
            short = re.sub(r".*/(?=(torch|helpers)/)", "", Path(file).as_posix())
            if previous != (previous := f"  {short}{inside}"):
                yield previous
