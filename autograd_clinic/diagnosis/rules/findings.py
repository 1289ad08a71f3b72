"""What a rule observes, and how the observations of all rules become one ordered list."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from autograd_clinic.diagnosis.facts.cells import split_cell_file
from autograd_clinic.diagnosis.facts.graph import Backward, Value, Weight, Write
from autograd_clinic.diagnosis.facts.marks import Mark
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.rules import words
from autograd_clinic.diagnosis.rules.advice import Advice
from autograd_clinic.diagnosis.rules.kinds import RESULTS, Form, Level


class Quote(NamedTuple):
    lead: str
    where: str
    source: str
    in_a_sentence: str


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


@dataclass(frozen=True)
class Observation:
    """A rule's result: a finding that still has its links into the recording."""

    form: Form
    advice: Advice
    site: Site
    details: dict[str, object]
    marks: tuple[Mark, ...]  # one line can cut several networks off
    weights: frozenset[Weight]
    consequences: tuple["Observation", ...] = ()

    @property
    def backward(self) -> Backward | None:
        return self.marks[0].backward

    def joined_with(self, other: "Observation") -> "Observation":
        """The same line, seen again or at fault for further weights."""
        is_news = other.backward is self.backward and not other.weights <= self.weights
        marks = self.marks + other.marks if is_news else self.marks
        return replace(self, weights=self.weights | other.weights, marks=marks)

    def with_names(self, names: tuple[str, ...]) -> "Observation":
        """The several names of one network, for the drawing."""
        return replace(self, marks=tuple(replace(mark, names=names) for mark in self.marks))

    def explains(self, other: "Observation") -> bool:
        can_follow = self.form.rank < other.form.rank and any(
            other.form.message == form.message for form in RESULTS.get(self.form.kind, ())
        )
        return can_follow and bool(other.weights) and other.weights <= self.weights

    def finding(self) -> Finding:
        form, site = self.form, self.site
        details = {"site": site, "weights": words.name_weights(self.weights), **self.details}
        message = form.message.format(**details)
        own, others = site, [("Called from ", site.caller)]
        if site.in_library and site.caller:
            own, others = site.caller, [("In the library: ", site)]
        file, cell = split_cell_file(own.file)
        return Finding(
            kind=form.kind,
            level=form.level,
            file=file,
            line=own.line,
            message=message[0].upper() + message[1:] if site.cell else message,
            fix=self.advice.text.format(**details),
            lesson=self.advice.lesson,
            consequences=tuple(other.finding() for other in self.consequences),
            quotes=tuple(
                Quote(lead, s.in_full, s.source, str(s)) for lead, s in [("", own), *others] if s
            ),
            cell=cell,
            rows=self.marks[0].rows,
        )


def observe(
    form: Form,
    advice: Advice,
    site: Site,
    /,
    *,
    during: Backward | None = None,
    at: Value | None = None,
    write: Write | None = None,
    weights: frozenset[Weight] = frozenset(),
    **details: object,
) -> Observation:
    """`during`, `at` and `write` say what to draw, and `details` fill the form's message."""
    mark = Mark(form.title.format(**details), during, at, form.style, write)
    return Observation(form, advice, site, details, (mark,), weights)


def fold(observations: list[Observation]) -> list[Observation]:
    """Root causes first, each once, with what follows from it underneath."""
    distinct: dict[object, Observation] = {}
    for found in sorted(observations, key=lambda found: found.form.rank):
        # A set-up line in a shared function makes another object for each caller.
        is_set_up = found.form.kind == "not-optimized"
        title = re.sub(r"\d+", "", found.marks[0].title)  # sizes vary from batch to batch
        key = found.form.kind, title, found.site if is_set_up else found.site.place
        distinct[key] = distinct.get(key, found).joined_with(found)
    roots: list[Observation] = []
    for found in distinct.values():
        for index, root in enumerate(roots):
            if root.explains(found):
                roots[index] = replace(root, consequences=(*root.consequences, found))
                break
        else:
            roots.append(found)
    return roots
