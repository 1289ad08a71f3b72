"""The steps that the environments took, as one table. A step is a row's number in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from ...facts.graph import Array
from ...facts.numbers import Column, EnvStep

NONE = -1


class History:
    """A state is an observation's number. Discrete ones repeat, so one can begin many steps."""

    def __init__(self, calls: Iterable[EnvStep]) -> None:
        calls = list(calls)
        sizes: Counter[tuple[int, int]] = Counter({(1, len(Column) + 3): 0})
        for call in calls:
            sizes[call.width, call.table.shape[1]] += len(call.table)
        shape = max(sizes, key=lambda shape: sizes[shape])  # of several tasks, the busiest
        self.calls = [call for call in calls if (call.width, call.table.shape[1]) == shape]
        self.width, counts = shape[0], np.array([len(call.table) for call in self.calls], int)
        table = np.vstack([np.zeros((0, shape[1]), np.float32), *(c.table for c in self.calls)])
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
        _, obs, reached, self.action = np.split(table, len(Column) + self.width * np.arange(3), 1)
        self.observations, states = distinct(np.vstack([obs, reached]))
        self.state, self.next_state = np.split(states, 2)
        self.next_state[np.isnan(reached).any(1)] = NONE
        self._read_actions()
        self._link()
        self.visits = np.bincount(self.state, minlength=len(self.observations))
        self._by_state = np.argsort(self.state, kind="stable")
        self._first_of_state = np.r_[0, np.cumsum(self.visits)]
        self.steps_from = cache(self._steps_from)

    def __len__(self) -> int:
        return len(self.reward)

    def call(self, step: int) -> EnvStep:
        return self.calls[self.call_of[step]]

    def steps_of(self, call: int) -> Array:
        return np.arange(self.first_of_call[call], self.first_of_call[call + 1])

    def agreed(self, column: Array, candidates: Sequence[tuple[int, ...]]) -> Array:
        """For each row, what all the steps that it may stand for say. NaN if they differ."""
        said = np.append(column, np.nan)[[steps[0] if steps else NONE for steps in candidates]]
        several = {steps for steps in candidates if len(steps) > 1}
        if unclear := {steps for steps in several if np.ptp(column[list(steps)].astype(float))}:
            said[[steps in unclear for steps in candidates]] = np.nan
        return said

    def _link(self) -> None:
        """`following` goes on across the ends of episodes, and `successor` does not."""
        self.following, self.previous = np.full((2, len(self)), NONE)
        self.elapsed, self.episode = np.zeros(len(self), int), np.arange(len(self))
        self.stream, self.so_far = np.zeros(len(self), int), self.reward.copy()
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
                self.so_far[steps] += self.so_far[before] * goes_on
                self.episode[steps] = np.where(goes_on, self.episode[before], steps)
            latest[call.env] = steps
        is_cut = self.ended | self.only_resets | self.is_first[self.following]
        self.successor = np.where(is_cut, NONE, self.following)
        # With only `done`, equal lengths show a time limit. The first may have begun unseen.
        lengths = self.elapsed[self.ended]
        is_one_length = lengths.max(initial=0) > 1 and (lengths[1:] == lengths.max()).all()
        if is_one_length and self.calls[0].has_one_flag:
            self.truncated, self.terminated = self.ended, self.ended & False

    def _read_actions(self) -> None:
        space, action = self.calls[0].space if self.calls else None, self.action
        self.choices, self.low, self.high = space or (0, -np.inf, np.inf)
        if space is None and len(action) and not (action % 1).any() and action.min() >= 0:
            if action.shape[1] > 1 and (action.sum(1) == 1).all():  # one-hot rows
                self.choices = action.shape[1]
                self.action = action.argmax(1)[:, None].astype(np.float32)
            elif action.shape[1] == 1:
                self.choices = int(action.max()) + 1
        self.action_id = distinct(self.action)[1]

    def _steps_from(self, state: int) -> tuple[int, ...]:
        """Return one step for each different thing that happened from a state."""
        if state == NONE:
            return ()
        steps = self._by_state[self._first_of_state[state] : self._first_of_state[state + 1]]
        if len(steps) > 1:
            flags = self.terminated, self.truncated, self.only_resets, self.after_end
            outcomes = np.column_stack(
                [c[steps] for c in (self.action_id, self.next_state, self.reward, *flags)]
            )
            steps = steps[np.sort(np.unique(distinct(outcomes)[1], return_index=True)[1])]
        return tuple(steps.tolist())

    def returns(self, discount: float) -> Array:
        returns = np.append(self.reward, 0)  # the index NONE gives 0
        for call in reversed(range(len(self.calls))):
            steps = self.steps_of(call)
            returns[steps] += discount * returns[self.successor[steps]]
        return returns[:-1]


def distinct(rows: Array) -> tuple[Array, Array]:
    """Return the different rows, and for each given row its place among them."""
    as_bytes = np.ascontiguousarray(rows + 0.0)
    keys = as_bytes.view(f"V{as_bytes.itemsize * rows.shape[1]}").ravel()
    _, firsts, ids = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return rows[firsts[order]], np.argsort(order)[ids]
