"""From a rule's result to a finding that the user reads.

A rule's file declares each `Problem` that it can find, with its message and its `Advice`. The rule
yields `problem.at(site, ...)`, which is a `Detection`. `root_causes` orders the detections of all
rules, and `Detection.finding` fills in the message to give a `Finding`.
"""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..facts.cells import parse_cell_file
from ..facts.graph import Backward, Value, Weight
from ..facts.marks import Mark, MarkStyle
from ..facts.sites import Site
from .kinds import Kind, Level, Rank
from .words import Wording


class Advice(NamedTuple):
    lesson: str  # the notebook that explains it, without `.ipynb`
    text: str  # it can use the same `{fields}` as the problem's message


class Quote(NamedTuple):
    """A line of code, as a report shows it."""

    prefix: str  # such as "Called from "
    where: str  # the whole path, the line's number and its function
    source: str
    short_location: str  # the short form of `where` that a message uses


@dataclass(frozen=True)
class Finding:
    """One cause: what happened, at which line, what to change, and which lesson explains it.

    `level` is "fault" where the recording proves it, and "suspicion" where it depends on intent.
    """

    kind: str
    level: Level
    file: str
    line: int
    message: str
    fix: str
    lesson: str
    consequences: tuple["Finding", ...] = ()
    quotes: tuple[Quote, ...] = ()  # the line itself, then its caller or the library's line
    cell: int | None = None  # if `file` is a notebook, the cell's place in it, from 1
    rows: tuple[tuple[str, ...], ...] = ()  # a few numbers that prove it, under their headings

    @property
    def source(self) -> str:
        """The text of the line."""
        return self.quotes[0].source if self.quotes else ""


@dataclass(frozen=True, eq=False)
class Problem:
    """One way in which code can be wrong, and the words that report it."""

    kind: Kind
    level: Level
    title: str  # of the red note in the marked graph
    message: str  # its `{fields}` are the arguments of `at`
    advice: Advice | None = None  # None if the rule chooses it from the recording
    rank: Rank = Rank.WRONG_NUMBERS
    style: MarkStyle = "plain"
    follows_from: tuple[Kind, ...] = ()  # it is listed as a consequence of such a finding

    def at(
        self,
        site: Site | Value,
        backward: Backward | None = None,
        value: Value | None = None,
        /,
        **details: Any,
    ) -> "Detection":
        """Blame a line or a value's line. The picture shows `backward`, with a mark on the value.

        `details` fill the fields of the words. Those named `advice`, `weights`, `write`, `names`
        and `rows` are also kept under these names.
        """
        site, value = (site.site, site) if isinstance(site, Value) else (site, value)
        details = {"site": site, "backward": backward, "value": value, **details}
        drawn = {name: details[name] for name in ("write", "names", "rows") if name in details}
        mark = Mark(Wording().format(self.title, **details), backward, value, self.style, **drawn)
        weights = frozenset(details.get("weights", ()))
        return Detection(self, self.advice or details["advice"], site, details, (mark,), weights)


@dataclass(frozen=True)
class Detection:
    """A rule's result. Unlike a `Finding`, it still links to the recording, for the drawing."""

    problem: Problem
    advice: Advice
    site: Site
    details: dict[str, object]
    marks: tuple[Mark, ...]  # one line can cut several networks off
    weights: frozenset[Weight]
    consequences: tuple["Detection", ...] = ()

    @property
    def backward(self) -> Backward | None:
        return self.marks[0].backward

    def joined_with(self, other: "Detection") -> "Detection":
        """Merge in another detection on the same line, which may be about other weights."""
        is_news = other.backward is self.backward and not other.weights <= self.weights
        marks = self.marks + other.marks if is_news else self.marks
        return replace(self, weights=self.weights | other.weights, marks=marks)

    def explains(self, other: "Detection") -> bool:
        """Return True if `other` is a consequence of this one, and about the same weights."""
        cause, result = self.problem, other.problem
        can_follow = cause.rank < result.rank and cause.kind in result.follows_from
        return can_follow and bool(other.weights) and other.weights <= self.weights

    def finding(self) -> Finding:
        problem, site = self.problem, self.site
        details = self.details | {"weights": self.weights}
        message = Wording().format(problem.message, **details).strip()
        own = site.own
        outer = ("Called from ", site.caller) if own is site else ("In the library: ", site)
        quoted = [("", own), outer]
        file, cell = parse_cell_file(own.file)
        return Finding(
            kind=problem.kind,
            level=problem.level,
            file=file,
            line=own.line,
            message=message[0].upper() + message[1:] if message.startswith("cell") else message,
            fix=Wording().format(self.advice.text, **details),
            lesson=self.advice.lesson,
            consequences=tuple(other.finding() for other in self.consequences),
            quotes=tuple(Quote(prefix, s.in_full, s.source, str(s)) for prefix, s in quoted if s),
            cell=cell,
            rows=self.marks[0].rows,
        )


def root_causes(detections: list[Detection]) -> list[Detection]:
    """Merge repeats, sort by rank, and list each consequence under its cause."""
    distinct: dict[object, Detection] = {}
    for found in sorted(detections, key=lambda found: found.problem.rank):
        # A set-up line in a shared function makes another object for each caller.
        is_set_up = found.problem.kind == "not-optimized"
        title = re.sub(r"\d+", "", found.marks[0].title)  # sizes vary from batch to batch
        key = found.problem.kind, title, found.site if is_set_up else found.site.place
        distinct[key] = distinct.get(key, found).joined_with(found)
    roots: list[Detection] = []
    for found in distinct.values():
        for index, root in enumerate(roots):
            if root.explains(found):
                roots[index] = replace(root, consequences=(*root.consequences, found))
                break
        else:
            roots.append(found)
    return roots
