"""A recording's numbers, read into what the rules ask about. Each part is read once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...facts.graph import Array, Backward, NetworkInput, Value, Weight
from ...facts.sites import Site
from ..expressions import calling_site
from ..findings import Detection, Problem
from ..roles import RecordedRun
from ..source import Source
from . import rows
from .bellman import Bellman, explain
from .history import NONE, History
from .matching import Matcher
from .pairing import Pairs, pair
from .rows import LossRows, Row
from .series import Recursion, Series, series_of

ROWS_SHOWN = 4


@dataclass(frozen=True)
class PassedCheck:
    """A check that was made, and found nothing wrong."""

    topic: str


class Analysis:
    def __init__(self, run: RecordedRun) -> None:
        self.recording, self.numbers = run.recording, run.recording.numbers
        self.training_passes = run.training_passes
        self.passes = [seen for seen in self.numbers.passes if seen.backward.error is None]

    @cached_property
    def source(self) -> Source:
        return Source(self.numbers.files)

    @cached_property
    def history(self) -> History:
        return History(self.numbers.env_steps)

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.history, self.numbers.batches)

    @cached_property
    def predictions(self) -> list[LossRows]:
        return rows.predictions(self.passes)

    @cached_property
    def scored(self) -> list[LossRows]:
        return rows.scored(self.passes, self.numbers.scores)

    @cached_property
    def pairs(self) -> list[list[Pairs]]:
        return [found for term in self.scored if (found := list(pair(term, self.numbers)))]

    @cached_property
    def critics(self) -> list[LossRows]:
        return self._matched(self.predictions)

    @cached_property
    def policies(self) -> list[LossRows]:
        return self._matched(self.scored)

    @cached_property
    def bellmans(self) -> list[Bellman]:
        return [found for term in self.critics if (found := explain(term, self.matcher))]

    @cached_property
    def series(self) -> list[list[tuple[Series, Recursion | None]]]:
        """For each term, its rollouts, each with its recursion back through time."""
        explained = [found.term for found in self.bellmans]
        terms = [(term, False) for term in self.policies]
        terms += [(term, True) for term in self.critics if not any(term is t for t in explained)]
        found = [series_of(term, self.matcher, is_target) for term, is_target in terms]
        successor = self.history.successor
        return [
            [(one, one.follows(successor[one.steps])) for one in some] for some in found if some
        ]

    def line_of(self, batch: NetworkInput) -> Site:
        """In a helper that serves several callers, the caller says more."""
        site = batch.site
        callers = {
            other.site.caller for other in self.numbers.batches if other.site.place == site.place
        }
        is_shared = len(callers) > 1 or site.function.endswith("forward")
        return site.caller if is_shared and site.caller and not site.in_library else site

    def found(
        self,
        problem: Problem,
        site: Site,
        near: Row | Backward | None,
        table: dict[str, list] | None = None,
        weights: frozenset[Weight] = frozenset(),
        **details: Any,
    ) -> Detection:
        """A finding, on the drawing of a judged pass of the same loss, with a few rows as proof."""
        backward = near.captured.backward if isinstance(near, Row) else near
        passes = sorted(
            self.training_passes,
            key=lambda seen: bool(backward and seen.backward.key != backward.key),
        )
        marked = (
            (seen, value) for seen in passes for value in seen.values[:2000] if _is_on(value, site)
        )
        seen, value = next(marked, (passes[0] if passes else None, None))
        if value is None and not weights:  # the line is not in the graph
            if isinstance(near, Row) and near.batch:
                weights = frozenset([near.batch.weight])
            elif isinstance(near, Backward) and seen:
                value = seen.backward.loss
        observed = problem.at(
            site, seen.backward if seen else None, value, weights=weights, **details
        )
        columns = [
            [name, *map(written, cells[:ROWS_SHOWN])] for name, cells in (table or {}).items()
        ]
        return replace(observed, marks=(replace(observed.marks[0], rows=tuple(zip(*columns))),))

    def _matched(self, terms: list[LossRows]) -> list[LossRows]:
        if not self.numbers.env_steps:
            return []
        for term in terms:
            rows.match(term, self.matcher)
        return [term for term in terms if np.mean([row.state != NONE for row in term]) > 0.5]


def _is_on(value: Value, site: Site) -> bool:
    return value.weight is None and calling_site(value).place == site.place


def written(thing: object) -> str:
    if isinstance(thing, np.ndarray) and thing.size != 1:
        return "[" + ", ".join(map(written, thing[:4])) + (", …]" if len(thing) > 4 else "]")
    if isinstance(thing, (np.ndarray, np.number, float)):
        number = float(np.ravel(thing)[0]) + 0.0
        return f"{number:.0f}" if 1000 <= abs(number) < 1e7 else f"{number:.3g}"
    return str(thing)


def span(numbers: Array) -> str:
    low, high = written(np.nanmin(numbers)), written(np.nanmax(numbers))
    return low if low == high else f"{low} to {high}"


def some(flags: Array, keys: Array | list | None = None) -> list[int]:
    """The first few flagged places, with different keys."""
    places = np.flatnonzero(flags).tolist()
    firsts = {(place if keys is None else keys[place]): place for place in reversed(places)}
    return sorted(firsts.values())[:ROWS_SHOWN]
