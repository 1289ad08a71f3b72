"""A recording's numbers, read into what the rules ask about. Each part is read once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...facts.graph import Array, Backward, NetworkInput, Value
from ...facts.sites import Site
from .. import lines
from ..findings import Detection, Problem
from ..roles import RecordedRun
from ..words import written
from . import rows
from .bellman import Bellman, explain
from .history import NONE, History
from .matching import Matcher
from .pairing import Pairs, pair
from .rows import LossRows
from .series import Recursion, Series, series_of

ROWS_SHOWN = 4
MIN_ROWS = 16  # a claim about "most rows" needs this many
MIN_EVENTS = 3  # and one about rare events, such as the ends of episodes
ALMOST_ALL = 0.98  # leaves room for rows that were matched to the wrong step
SIGMAS = 4  # chance gives a result this many standard deviations out about once in 30,000 runs


class Passed(NamedTuple):
    """A check that could have failed, and did not."""

    text: str
    is_main: bool = True  # the link counts as passed with this check alone


class NotChecked(NamedTuple):
    text: str  # what was not checked, and why
    is_main: bool = False  # without it, the whole link counts as not checked


Outcomes = Iterator[Detection | Passed | NotChecked]


@dataclass
class Acting:
    """What one line gave one network, just before each step."""

    batch: NetworkInput
    steps: Array
    rows: Array
    states: Array
    decides: bool  # an action was sampled from its result, or chosen by it


class Analysis:
    def __init__(self, run: RecordedRun) -> None:
        self.recording, self.numbers = run.recording, run.recording.numbers
        self.training_passes, self.source = run.training_passes, run.source
        self.passes = [seen for seen in self.numbers.passes if seen.backward.error is None]
        self.first_pass = self.passes[0].serial if self.passes else np.inf
        self.history = History(self.numbers.env_steps)
        self.matcher = Matcher(self.history, self.numbers.batches)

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
    def writes_text(self) -> bool:
        return any(not passes[0].has_states for passes in self.pairs)

    @cached_property
    def is_continuous(self) -> bool:
        """Return True if observations seldom repeat, so that each tells which step it is."""
        return bool(np.count_nonzero(self.history.visits) > len(self.history) / 2)

    @cached_property
    def trains_on_steps(self) -> bool:
        """Return True if a network with a graph got the environment's observations."""
        trained = [batch for batch in self.numbers.batches if batch.attached]
        return any((self.matcher.states(batch) != NONE).any() for batch in trained)

    @cached_property
    def acting(self) -> list[Acting]:
        """The lines that ran a network before the steps. Those that chose the action come first."""
        by_line: dict[object, dict[int, NetworkInput]] = defaultdict(dict)
        for call, batches in self.matcher.acting.items():
            for batch in batches:
                by_line[batch.site, batch.weight][call] = batch
        sampled_from, found = {sample.batch for sample in self.numbers.samples}, []
        for by_call in by_line.values():
            first, *_ = batches = list(by_call.values())
            steps = np.concatenate([self.history.steps_of(call) for call in by_call])
            states = np.concatenate([self.matcher.states(batch) for batch in batches])
            chooses = any(output.op.name.startswith("arg") for output in first.outputs)
            given = np.vstack([batch.rows for batch in batches])
            found.append(Acting(first, steps, given, states, chooses or first in sampled_from))
        return sorted(found, key=lambda line: not line.decides)

    @cached_property
    def terms(self) -> list[LossRows]:
        """Every term of every loss, with the steps of its rows filled in."""
        terms = [*self.predictions, *self.scored] if len(self.history) else []
        for term in terms:
            rows.match(term, self.matcher)
        return terms

    @cached_property
    def critics(self) -> list[LossRows]:
        return self._matched(self.predictions)

    @cached_property
    def policies(self) -> list[LossRows]:
        return self._matched(self.scored)

    @cached_property
    def matched(self) -> list[LossRows]:
        return self.critics + self.policies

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
        return [[(s, s.follows(successor[s.steps])) for s in some] for some in found if some]

    @cached_property
    def oriented_critics(self) -> list[tuple[LossRows, int]]:
        """Each critic's rows, with 1 if it counts reward and -1 if it counts cost."""
        critics = [(found.term, found.orientation) for found in self.bellmans]
        for rollouts in self.series:
            signs = {found.reward_sign(series) for series, found in rollouts if found} - {0}
            if rollouts[0][0].is_target and len(signs) == 1:
                term = LossRows(row for series, _ in rollouts for row in series.rows)
                critics.append((term, signs.pop()))
        return [(term, sign) for term, sign in critics if sign]

    def line_of(self, batch: NetworkInput) -> Site:
        """In a helper that serves several callers, the caller says more."""
        site, sites = batch.site, {other.site for other in self.numbers.batches}
        callers = {other.caller for other in sites if other.place == site.place}
        is_shared = len(callers) > 1 or site.function.endswith("forward")
        return site.caller if is_shared and site.caller and not site.in_library else site

    @cached_property
    def step_line(self) -> Site:
        """The line that steps the environment for the training, and not for an evaluation."""
        recent = (call for call in self.history.calls[::-1] if call.serial < self.first_pass)
        return next(recent, self.history.calls[0]).site

    def store_line(self, otherwise: Site) -> Site:
        return lines.store(self.source, self.step_line) or otherwise

    def tables_when_acting(self, table: Value) -> tuple[Array, NetworkInput | None, Array]:
        """Return steps, and the number for each action that `table`'s network gave before them."""
        history, first = self.history, None
        steps, numbers = [np.zeros(0, int)], [np.zeros((0, max(1, history.choices)))]
        for call, batches in self.matcher.acting.items():
            here = history.steps_of(call)
            current = [b for b in batches if (self.matcher.states(b) == history.state[here]).all()]
            for batch in current:
                outputs = [r for r in batch.outputs if r.numbers.shape[1] == history.choices]
                # The layer's own output, before any line of the user's could negate it.
                own = [r for r in outputs if (r.site.place, r.op) == (table.site.place, table.op)]
                if own := own[-1:] or [r for r in outputs if r.layer is table.layer]:
                    steps.append(here)
                    numbers.append(own[0].numbers)
                    first = first or batch
                    break
        return np.concatenate(steps), first, np.vstack(numbers)

    def found(
        self,
        problem: Problem,
        site: Site,
        near: LossRows | Backward | NetworkInput | None = None,
        table: dict[str, Any] | None = None,
        /,
        **details: Any,
    ) -> Detection:
        """Make a finding, drawn on a judged pass of the same loss, with a few rows as proof."""
        backward, batch = (
            (near[0].captured.backward, near[0].batch) if isinstance(near, list) else (near, near)
        )
        key = backward.key if isinstance(backward, Backward) else None
        passes = sorted(self.training_passes, key=lambda seen: seen.backward.key != key)
        values = ((seen, v) for seen in passes for v in seen.values[:2000] if v.weight is None)
        marked = ((seen.backward, v) for seen, v in values if v.calling_site.place == site.place)
        shown, value = next(marked, (passes[0].backward if passes else None, None))
        if value is None and "weights" not in details:  # the line is not in the graph
            if isinstance(batch, NetworkInput):
                details["weights"] = {batch.weight}
            elif shown:
                value = shown.loss
        columns = [
            [name, *map(written, cells[:ROWS_SHOWN])] for name, cells in (table or {}).items()
        ]
        return problem.at(site, shown, value, rows=tuple(zip(*columns)), **details)

    def _matched(self, terms: list[LossRows]) -> list[LossRows]:
        """Keep the terms whose rows are steps. Some may be from before the recording."""
        kept = []
        for term in (term for term in self.terms if any(term is one for one in terms)):
            known = term.where(term.column("state") != NONE)
            if len(known) > len(term) / 2:
                kept.append(term)
            elif self.is_continuous and len({row.state for row in known}) >= MIN_ROWS:
                kept.append(known)
        return kept


def some(flags: Array, keys: Array | list | None = None) -> list[int]:
    """The first few flagged places, with different keys."""
    places = np.flatnonzero(flags).tolist()
    firsts = {(place if keys is None else keys[place]): place for place in reversed(places)}
    return sorted(firsts.values())[:ROWS_SHOWN]
