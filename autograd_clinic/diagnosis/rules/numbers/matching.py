"""Tells, by content, which of the environment's states each row of a batch stands for."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ...facts.graph import Array, NetworkInput, Weight
from .fitting import FRACTION_THAT_MUST_FIT, exact_fit, mostly
from .history import NONE, History

Encoding = Callable[[Array], Array]  # from rows to states
MAX_ACTING_INPUTS, SAMPLED_INPUTS = 6, 48
# An encoding must explain this fraction of the rows, and clearly more than a simpler one does.
LEAST_MATCHED, CLEARLY_MORE = 0.35, 0.05


class Matcher:
    def __init__(self, history: History, batches: list[NetworkInput]) -> None:
        self.history, self.batches = history, batches
        self._serials = [batch.serial for batch in batches]
        self._by_input: dict[tuple[Weight, int], list[NetworkInput]] = defaultdict(list)
        for batch in batches:
            self._by_input[batch.weight, batch.rows.shape[1]].append(batch)
        self._chosen: dict[tuple[Weight, int], tuple[Encoding, slice] | None] = {}
        self._states: dict[NetworkInput, Array] = {}
        self._encodings: dict[int, list[Encoding]] = {}

    def between(self, after: int, until: int) -> list[NetworkInput]:
        return self.batches[bisect_right(self._serials, after) : bisect_right(self._serials, until)]

    @cached_property
    def acting(self) -> dict[int, list[NetworkInput]]:
        """For a call of `step`, the batches just before it that have a row for each copy."""
        found = {}
        for number, call in enumerate(self.history.calls):
            batches = self.between(call.since, call.serial)
            # A line that runs again and again is searching, or going through a replay buffer.
            runs = Counter(batch.site for batch in batches)
            batches = [batch for batch in batches if runs[batch.site] <= MAX_ACTING_INPUTS]
            if batches := [batch for batch in batches if len(batch.rows) == len(call.table)]:
                found[number] = batches
        return found

    def states(self, batch: NetworkInput) -> Array:
        """NONE for a row that is no observation, or that could be several."""
        if batch not in self._states:
            states = np.full(len(batch.rows), NONE)
            if len(self.history) and (chosen := self._encoding_for(batch)):
                states = chosen[0](batch.rows[:, chosen[1]])
                if batch.raw is not batch.rows and batch.raw.shape[1] == self.history.width:
                    raw = self.as_it_is(batch.raw)
                    states = np.where(raw == NONE, states, raw)
            elif batch.earlier and len(batch.earlier.rows) == len(batch.rows):
                states = self.states(batch.earlier)
            self._states[batch] = states
        return self._states[batch]

    def beside_the_state(self, batch: NetworkInput) -> Array:
        """The other columns of each row, such as the action that a critic is given."""
        chosen = self._encoding_for(batch)
        return np.delete(batch.rows, chosen[1] if chosen else slice(None), axis=1)

    def _encoding_for(self, batch: NetworkInput) -> tuple[Encoding, slice] | None:
        key = batch.weight, batch.rows.shape[1]
        if key not in self._chosen:
            batches = self._by_input[key]
            some = batches[:: 1 + len(batches) // SAMPLED_INPUTS]
            rows, best = np.vstack([one.rows[:32] for one in some]), LEAST_MATCHED
            # A replay buffer may hold mostly steps from before the recording, or empty slots.
            has_room = key[1] - self.history.width in (0, self.history.action.shape[1])
            self._chosen[key] = (self.as_it_is, slice(self.history.width)) if has_room else None
            for encoding, columns in self._ways(key[1]):
                if (fraction := np.mean(encoding(rows[:, columns]) != NONE)) > best:
                    self._chosen[key], best = (encoding, columns), fraction + CLEARLY_MORE
                if best > 1 - CLEARLY_MORE:
                    break
        return self._chosen[key]

    def _ways(self, width: int) -> Iterator[tuple[Encoding, slice]]:
        history = self.history
        for extra in dict.fromkeys((0, history.action.shape[1], history.choices)):
            if extra < width:
                for encoding in self._encodings_of(width - extra):
                    yield encoding, slice(width - extra)
                    yield encoding, slice(extra, None)

    def _encodings_of(self, width: int) -> Iterator[Encoding]:
        """As it is, as a one-hot row, rescaled, or however the network got it when it acted."""
        observations = self.history.observations
        if width == self.history.width:
            yield self.as_it_is
        elif self.history.width == 1 and (observations == observations.round()).all():
            yield lambda rows: np.where(
                (rows != 0).sum(1) == 1, self.as_it_is(rows.argmax(1)[:, None]), NONE
            )
        if width not in self._encodings:
            states, rows = self._acted_on(width)
            learned = [_rescaled(observations, states, rows), _as_when_acting(states, rows)]
            self._encodings[width] = [encoding for encoding in learned if encoding]
        yield from self._encodings[width]

    @cached_property
    def as_it_is(self) -> Encoding:
        return nearest_among(self.history.observations, 1e-6)

    def _acted_on(self, width: int) -> tuple[Array, Array]:
        """Rows that first appeared between an observation and the step taken from it."""
        states, rows, seen = [np.zeros(0, int)], [np.zeros((0, width))], set[bytes]()
        for number, batches in self.acting.items():
            given = {b.rows.tobytes(): b.rows for b in batches if b.rows.shape[1] == width}
            # With a single one there is no doubt, and its repeats show an encoding that loses much.
            new = list(given) if len(given) == 1 else [key for key in given if key not in seen]
            seen.update(given)
            if len(new) == 1 and len(batches) <= MAX_ACTING_INPUTS:
                states.append(self.history.state[self.history.steps_of(number)])
                rows.append(given[new[0]])
        return np.concatenate(states), np.vstack(rows)


def nearest_among(known: Array, tolerance: float) -> Encoding:
    known = np.nan_to_num(known.astype(float), nan=1e30)
    direction = np.random.default_rng(0).uniform(1, 2, known.shape[1])
    order = np.argsort(known @ direction)
    places = (known @ direction)[order]

    def encode(rows: Array) -> Array:
        near = np.searchsorted(places, rows @ direction)[:, None] + np.arange(-2, 2)
        states = order[near.clip(0, len(order) - 1)]
        is_close = abs(known[states] - rows[:, None]) <= tolerance * (1 + abs(rows[:, None]))
        fits = is_close.all(2) & (near >= 0) & (near < len(order))
        return np.where(fits.sum(1) == 1, (states * fits).sum(1), NONE)

    return encode


def _rescaled(observations: Array, states: Array, rows: Array) -> Encoding | None:
    if not len(rows):
        return None
    given = observations[states[:256]].astype(float)
    rows = rows[:256]
    if given.shape == rows.shape and (fit := exact_fit(rows.ravel(), given.ravel())):
        scaled = fit.of(observations)
        if np.isclose(scaled[states[:256]], rows, atol=1e-4).all(1).mean() > FRACTION_THAT_MUST_FIT:
            return nearest_among(scaled, 1e-5)
    columns = []
    for column in rows.T:
        likeness = abs((column - column.mean()) @ (given - given.mean(0))) / given.std(0)
        source = int(np.nan_to_num(likeness, posinf=0).argmax())
        if fit := exact_fit(column, given[:, source]):
            columns.append(fit.of(observations[:, source]))
        else:
            return None
    return nearest_among(np.column_stack(columns), 1e-5)


def _as_when_acting(states: Array, rows: Array) -> Encoding | None:
    meanings: dict[bytes, set[int]] = defaultdict(set)
    for state, row in zip(states.tolist(), rows.astype(np.float32)):
        meanings[row.tobytes()].add(state)
    table = {row: next(iter(found)) for row, found in meanings.items() if len(found) == 1}
    # If states often share a row, as in tile coding, a row may well come from one that never acted.
    if not mostly(np.array([row in table for row in meanings])):
        return None
    return lambda rows: np.array([table.get(row.tobytes(), NONE) for row in rows])
