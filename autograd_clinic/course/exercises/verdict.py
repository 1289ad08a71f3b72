"""The result of checking an exercise, and its wording when the learner's code raises."""

from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from traceback import FrameSummary, extract_tb

from autograd_clinic.course.messages import short_form
from autograd_clinic.diagnosis import cell_name

LOOK_FIRST = "Look for the cause yourself first. From the next check on, the verdict says more."


@dataclass(frozen=True)
class Verdict:
    """True if the exercise is solved."""

    passed: bool
    message: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{'Passed' if self.passed else 'Not yet'}. {self.message}"

    def _repr_markdown_(self) -> str:
        return f"**{'Passed' if self.passed else 'Not yet'}.** {self.message}"


def raised(error: Exception, function: object) -> str:
    """Describe the error, with the last line of the learner's own code that led to it."""
    short = short_form(error)
    text = f"... {short} ..." if short else (str(error).splitlines() or [""])[0]
    sentence = f"raised {_code(f'{type(error).__name__}: {text}')}"
    if not (calls := calls_from(function, error)):
        return f"{sentence}."
    last = next(call for call in reversed(calls) if call.filename == calls[0].filename)
    place = f"{cell_name(last.filename) or Path(last.filename).name}, line {last.lineno}"
    return f"{sentence} at {place}: {_code(last.line)}." if last.line else f"{sentence} at {place}."


def calls_from(function: object, error: Exception) -> list[FrameSummary]:
    """Return the error's traceback, from the cell or file of the learner's `function` on."""
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    return list(dropwhile(lambda call: call.filename != file, extract_tb(error.__traceback__)))


def _code(text: str) -> str:
    return "`" + text.replace("`", "'") + "`"
