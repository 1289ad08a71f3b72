"""What a check says."""

from dataclasses import dataclass
from pathlib import Path
from traceback import extract_tb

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
    """The error, and the last line of the learner's own cell or file that led to it."""
    short = short_form(error)
    text = f"... {short} ..." if short else (str(error).splitlines() or [""])[0]
    sentence = f"raised {_code(f'{type(error).__name__}: {text}')}"
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    for frame in reversed(extract_tb(error.__traceback__)):
        if frame.filename == file:
            place = f"{cell_name(file) or Path(file).name}, line {frame.lineno}"
            return f"{sentence} at {place}{f': {_code(frame.line)}' if frame.line else ''}."
    return f"{sentence}."


def _code(text: str) -> str:
    return "`" + text.replace("`", "'") + "`"
