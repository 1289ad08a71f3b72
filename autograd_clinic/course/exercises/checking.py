"""Runs an exercise's check on the learner's function, and words the verdict.

A check tests properties that every correct repair has, and never compares with our solution. It is
a generator, which yields a sentence for a property that fails: what it saw, and where to look.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from traceback import FrameSummary, extract_tb
from types import FrameType
from typing import Any

import torch

from autograd_clinic.course.messages import short_form
from autograd_clinic.diagnosis import cell_name
from helpers.training.device import own_random_state
from helpers.training.runs import Case

LearnerFunction = Callable[..., Any]
Failures = Iterator[str]

WHERE_TO_LOOK = {  # by a fragment of the error's message
    "does not require grad": "Print `grad_fn` for each tensor between the network and the loss.",
    "a second time": "Look for a tensor that has a `grad_fn` and is used again after `backward()`.",
    "inplace operation": "Look for a step or an in-place write that comes before `backward()`.",
    "leaf Variable": "A weight can be changed in place only under `torch.no_grad()`.",
    "invalid values": "Look for the first tensor that is not finite.",
    "numpy()": "NumPy cannot hold a graph, so stay in PyTorch from the network to the loss.",
}


@dataclass(frozen=True)
class Verdict:
    """True if the exercise is solved."""

    passed: bool
    message: str
    is_folded: bool = False

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{'Passed' if self.passed else 'Not yet'}. {self.message}"

    def _repr_markdown_(self) -> str:
        if self.is_folded and not self.passed:
            fold = f"<summary>What the check saw</summary>\n\n{self.message}\n\n"
            return f"**Not yet.**\n\n<details>\n{fold}</details>"
        return f"**{'Passed' if self.passed else 'Not yet'}.** {self.message}"


@dataclass(frozen=True)
class Exercise:
    case: Case  # with the same attributes and columns as the lesson's training has
    failures: Callable[[LearnerFunction, Case], Failures]
    when_right: str = "Every network that should learn gets the right gradient, and a step."
    lessons_own: str = "update"  # the name of a function that is no answer
    is_folded: bool = False  # for an exercise in which finding the symptom is part of the task

    def check(self, function: LearnerFunction) -> Verdict:
        if not callable(function):
            return Verdict(False, "Give the check your function itself, without `()` after it.")
        with own_random_state(0), torch.enable_grad(), _calls_of(self.lessons_own) as calls:
            try:
                failure = next(self.failures(function, self.seeded_case), None)
            except Exception as error:
                advice = [text for part, text in WHERE_TO_LOOK.items() if part in str(error)]
                failure = " ".join([f"Your function {raised(error, function)}", *advice[:1]])
        if calls:
            failure = (
                f"This runs the lesson's own `{self.lessons_own}`. Repair the code in the "
                "exercise's cell, and keep its name."
            )
        return Verdict(failure is None, failure or self.when_right, self.is_folded)

    def seeded_case(self) -> tuple[Any, Any]:
        torch.default_generator.manual_seed(0)
        return self.case()


@contextmanager
def _calls_of(name: str) -> Iterator[list[FrameType]]:
    """Collect the calls of a lesson's function. Only a lesson defines `tiny_case` beside it."""
    calls, earlier = [], sys.getprofile()

    def note(frame: FrameType, *_: object) -> None:
        if frame.f_code.co_qualname == name and "tiny_case" in frame.f_globals:
            calls.append(frame)

    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(earlier)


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
