"""The steps that the environments took, as one table. A step is a row's number in it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ...facts.graph import Array
from ...facts.numbers import Column, EnvStep

NONE = -1


class History:
    """A state is an observation's number. Discrete ones repeat, so one can begin many steps."""

    def __init__(self, calls: Iterable[EnvStep]) -> None:
        calls = list(calls)
        sizes: Counter[tuple[int, int]] = Counter()
        for call in calls:
            sizes[call.width, call.table.shape[1]] += len(call.table)
        shape = max(sizes, key=lambda shape: sizes[shape])  # of several tasks, the busiest
        self.calls = [call for call in calls if (call.width, call.table.shape[1]) == shape]
        self.width, self.choices = shape[0], self.calls[0].actions
        table, counts = np.vstack([c.table for c in self.calls]), [len(c.table) for c in self.calls]
        self.call_of = np.repeat(np.arange(len(counts)), counts)
        self.first_of_call = np.cumsum([0, *counts])
        self.serial = np.repeat([call.serial for call in self.calls], counts)
        self.reward = table[:, Column.REWARD].astype(float)
        self.terminated = table[:, Column.TERMINATED] > 0
        self.truncated = (table[:, Column.TRUNCATED] > 0) & ~self.terminated
        self.ended = self.terminated | self.truncated
        self.only_resets = table[:, Column.ONLY_RESETS] > 0
        self.after_end = table[:, Column.AFTER_END] > 0
        self.is_first = table[:, Column.IS_FIRST] > 0
        obs, reached, self.action = np.split(
            table[:, len(Column) :], [self.width, 2 * self.width], 1
        )
        self.observations, states = distinct(np.vstack([obs, reached]))
        self.state, self.next_state = np.split(states, 2)
        self.next_state[np.isnan(reached).any(1)] = NONE
        self.action_id = distinct(self.action)[1]
        self._link()
        self._index()

    def __len__(self) -> int:
        return len(self.reward)

    def call(self, step: int) -> EnvStep:
        return self.calls[self.call_of[step]]

    def steps_of(self, call: int) -> Array:
        return np.arange(self.first_of_call[call], self.first_of_call[call + 1])

    def agreed(self, column: Array, candidates: Sequence[tuple[int, ...]]) -> Array:
        """For each row, what all the steps that it may stand for say. NaN if they differ."""
        said = {steps: {column[step] for step in steps} for steps in set(candidates)}
        one = {
            steps: values.pop() if len(values) == 1 else np.nan for steps, values in said.items()
        }
        return np.array([one[steps] for steps in candidates], float)

    def _link(self) -> None:
        """`following` goes on across the ends of episodes, and `successor` does not."""
        self.following, self.previous = np.full((2, len(self)), NONE)
        self.elapsed, self.episode = np.zeros(len(self), int), np.arange(len(self))
        self.stream = np.zeros(len(self), int)
        latest: dict[int, Array] = {}
        for call, start in zip(self.calls, self.first_of_call):
            steps = np.arange(start, start + len(call.table))
            before = latest.get(call.env, steps[:0])
            self.stream[steps] = steps
            if len(before) == len(steps):
                self.following[before], self.previous[steps] = steps, before
                self.stream[steps] = self.stream[before]
                goes_on = ~self.is_first[steps]
                self.elapsed[steps] = (self.elapsed[before] + 1) * goes_on
                self.episode[steps] = np.where(goes_on, self.episode[before], steps)
            latest[call.env] = steps
        is_cut = self.ended | self.only_resets | self.is_first[self.following]
        self.successor = np.where(is_cut, NONE, self.following)

    def _index(self) -> None:
        kinds: dict[int, dict[tuple, int]] = defaultdict(dict)
        columns = (self.action_id, self.next_state, self.reward, self.terminated, self.truncated)
        outcomes = zip(*(c.tolist() for c in (*columns, self.only_resets, self.after_end)))
        for step, (state, outcome) in enumerate(zip(self.state.tolist(), outcomes)):
            kinds[state].setdefault(outcome, step)
        # One step for each different thing that happened from a state.
        self.steps_from = {state: tuple(steps.values()) for state, steps in kinds.items()}
        self.visits = np.bincount(self.state, minlength=len(self.observations))


def distinct(rows: Array) -> tuple[Array, Array]:
    """The different rows, and for each given row its place among them."""
    places: dict[bytes, int] = {}
    ids = np.array([places.setdefault(row.tobytes(), len(places)) for row in rows + 0.0], int)
    return rows[np.unique(ids, return_index=True)[1]], ids
