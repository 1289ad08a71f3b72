"""Explains returns and advantages as a recursion: each is made from its neighbour's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ...facts.graph import Array, Value
from ...facts.operations import ADDING, LAYERS, Op
from ...facts.walks import children_within, graph_of, walk
from .fitting import ALIKE, Fit, correlation, exact_fit
from .history import NONE, History
from .matching import Matcher
from .rows import LossRows, Row

SMALLEST_DISCOUNT = 0.3  # of gamma times lambda; a smaller slope can come from smooth rewards
MIN_ROWS = 6  # the fewest that can test a formula with two slopes
MAX_SERIES = 12  # fitting is slow, and every rollout runs the same code


@dataclass
class Recursion:
    """number = discount * neighbour's + a * reward + b * next value + c * own value + offset"""

    fit: Fit
    values: dict[int, float]  # of states; empty if the formula has none

    @property
    def discount(self) -> float:
        return float(self.fit.slopes[0])

    def slope(self, column: int) -> float:
        return float(self.fit.slopes[column]) if column < len(self.fit.slopes) else 0.0

    def value_of(self, states: Array) -> Array:
        return _looked_up(self.values, states) if self.values else np.zeros(len(states))

    def reward_sign(self, series: "Series") -> int:
        """1 if more reward makes a larger number, -1 if a smaller one, and 0 if it cannot tell."""
        history, steps, offset = series.history, series.steps, np.array(self.fit.offset)
        reward = float(np.median(history.reward[steps]))
        if self.slope(1):
            return int(np.sign(self.slope(1)))
        if series.is_target:  # never standardised, so the offset is the reward
            return 0 if self.fit.is_zero(offset) else int(np.sign(offset * reward))
        # With the same reward on each step, a step that is further from the end has more to come.
        after = history.successor[steps]
        gains = (series.numbers - series.at(after))[history.ended[after] & (after != NONE)]
        signs = set(np.sign(gains[np.isfinite(gains)] * reward))
        return int(signs.pop()) if len(signs) == 1 and not self.values else 0


@dataclass
class Series:
    """One number for each step of one rollout, in the order of the batch."""

    history: History
    rows: LossRows
    numbers: Array
    is_target: bool  # of a critic; otherwise the weights of a policy's loss, with its sign
    critics: list[dict[int, float]]
    orders: list[list[int]]  # other orders in which the code held these steps
    source: Value | None  # a tensor that holds some of the numbers
    steps: Array = field(init=False)

    def __post_init__(self) -> None:
        self.steps = self.rows.column("step")
        self._by_step = dict(zip(self.steps.tolist(), self.numbers.tolist()))

    def at(self, steps: Array) -> Array:
        return _looked_up(self._by_step, steps)

    def follows(self, neighbours: Array, with_their_values: bool = False) -> Recursion | None:
        history, steps = self.history, self.steps
        inside = ~(history.ended | history.only_resets)[steps] & (neighbours != NONE)
        columns = [self.at(neighbours), history.reward[steps]]
        states = [history.next_state[steps], history.state[steps]]
        states += [history.state[neighbours]] if with_their_values else []
        for values in ({}, *self.critics):
            known = [_looked_up(values, some) for some in states if values]
            if with_their_values and known and np.isnan(known[0][inside]).mean() > 0.5:
                known[0] = np.zeros(len(steps))
            fit = exact_fit(self.numbers[inside], *(column[inside] for column in columns + known))
            if fit and SMALLEST_DISCOUNT < fit.slopes[0] < 1.0001:
                return Recursion(fit, values)
        return None


def _looked_up(table: dict[int, float], keys: Array) -> Array:
    return np.array([table.get(key, np.nan) for key in keys.tolist()])


def series_of(term: LossRows, matcher: Matcher, is_target: bool) -> list[Series]:
    found, since = [], 0
    for rollout in term.by_rollout():
        batches = matcher.between(since, rollout[0].captured.serial)
        since = rollout[-1].captured.serial
        firsts: dict[int, tuple[Row, float]] = {}
        source = None
        for number, rows in enumerate(rollout.by_pass()):
            numbers: Array | None = rows.column("number")
            if not is_target:
                factor, weights = weights_of(rows)
                # After a step, the gradient also holds PPO's ratio and its batch's standardising.
                numbers = numbers if weights is None and number == 0 else weights
                source = source or factor
            for row, each in zip(rows, [] if numbers is None else numbers.tolist()):
                if row.step != NONE:
                    firsts.setdefault(row.step, (row, each))
        if len(firsts) < MIN_ROWS:
            continue
        critics: dict[object, dict[int, float]] = defaultdict(dict)
        orders = []
        for batch in batches:
            states = matcher.states(batch).tolist()
            for reading in batch.outputs:
                if reading.numbers.shape[1] == 1 and reading.op.family in (*LAYERS, Op.SLICE):
                    known = critics[reading.layer.name, reading.op]
                    for state, value in zip(states, reading.numbers[:, 0].tolist()):
                        known.setdefault(state, value)
                    known.pop(NONE, None)
            if len(states) >= len(firsts) / 2:
                orders.append([(*matcher.history.steps_from(state), NONE)[0] for state in states])
        rows = LossRows(r for r, _ in firsts.values())
        numbers = np.array([n for _, n in firsts.values()])
        values = list(critics.values())[:3]
        found.append(Series(matcher.history, rows, numbers, is_target, values, orders[:3], source))
        if len(found) >= MAX_SERIES:
            break
    return found


def products_with(score: Value, loss: Value) -> Iterator[tuple[Value, Value | None]]:
    """Where a score is multiplied by its weight, and that weight unless it is a plain number."""
    children = children_within(graph_of(loss))
    for value in walk([score], lambda v: children.get(v, ())):
        factors = [p for p in value.parents if not p.attached or p.layer is not score.layer]
        if value.is_a(Op.MULTIPLY) and value is not score:
            yield value, next(iter(factors), None)


def weights_of(rows: LossRows) -> tuple[Value | None, Array | None]:
    """The tensor that weighs a batch's scores, from before it was standardised."""
    score = rows[0].value
    if any(row.value is not score for row in rows) or len(rows) < 2:
        return None, None
    places, log_prob_grads = [row.place for row in rows], rows.column("number")
    count = len(score.batch.rows) if score.batch else 0
    for _, factor in products_with(score, rows[0].loss):
        if factor is None or factor.numbers is None or factor.numbers.size != count:
            continue
        while factor.is_a(*ADDING, Op.MULTIPLY, Op.DIVIDE, Op.NEGATE, Op.VIEW, Op.COPY, Op.DETACH):
            whole = [p for p in factor.parents if np.prod(p.shape) > 1]
            if len(whole) != 1 or whole[0].numbers is None or whole[0].numbers.size != count:
                break
            factor = whole[0]
        assert factor.numbers is not None
        weights = factor.numbers.ravel()[places].astype(float)
        if abs(likeness := correlation(weights, log_prob_grads)) > ALIKE:
            return factor, weights * np.sign(likeness)
    return None, None
