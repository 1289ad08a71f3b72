"""Reads each loss into rows: a prediction and its target, or an action and its gradient."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from ...facts.graph import Array, NetworkInput, Value
from ...facts.numbers import Actions, CapturedPass
from ...facts.operations import REARRANGING, SELECTING, Op
from ...facts.walks import graph_of, walk
from ..expressions import through
from ..roles import regression_errors
from .history import NONE
from .matching import Matcher

MAX_ROWS_PER_PASS = 4096


@dataclass(eq=False, slots=True)
class Row:
    """One sample of a loss term. Samples with zero gradient are omitted."""

    captured: CapturedPass
    value: Value  # the prediction or the score
    place: int  # in that value
    batch: NetworkInput | None
    index: int  # in the batch
    number: float  # the target, or how hard the step raises the action's log-probability
    action: Array | None = None  # what the loss credits; None for the value of a state
    prediction: float = 0.0
    push: float = 0.0  # how hard the step moves the prediction up
    error: Value | None = None  # where a prediction meets its target
    table: Value | None = None  # what a Q-value was picked from
    state: int = NONE
    step: int = NONE  # if it is known which step the row is
    steps: tuple[int, ...] = ()  # those that it may be

    @property
    def loss(self) -> Value:
        return self.captured.backward.loss

    @property
    def target(self) -> Value | None:
        """The other side of the regression."""
        errors = [self.error] if self.error else []
        for value in walk(errors, lambda v: () if v is self.value else v.gradient_parents):
            if self.value in value.parents:
                return next((side for side in value.parents if side is not self.value), None)
        return None


class LossRows(list[Row]):
    """The rows of one line of a loss, over all its passes."""

    def column(self, name: str) -> Array:
        return np.array([getattr(row, name) for row in self])

    def where(self, flags: Array) -> "LossRows":
        return LossRows(row for row, flag in zip(self, flags) if flag)

    def grouped(self, key: Callable[[Row], Hashable]) -> list["LossRows"]:
        groups: dict[Hashable, LossRows] = defaultdict(LossRows)
        for row in self:
            groups[key(row)].append(row)
        return list(groups.values())

    def by_pass(self) -> list["LossRows"]:
        return self.grouped(lambda row: row.captured)

    def by_rollout(self) -> list["LossRows"]:
        return self.grouped(lambda row: row.captured.rollout)

    @property
    def candidates(self) -> list[tuple[int, ...]]:
        return [row.steps for row in self]

    @property
    def learns_from_rewards(self) -> bool:
        """False if every action gets the same gradient, as in cloning an expert."""
        scaled = np.concatenate([len(rows) * rows.column("number") for rows in self.by_pass()])
        return not any(
            np.allclose(x, x[0], rtol=1e-4, atol=0) for x in (self.column("number"), scaled)
        )


def predictions(passes: list[CapturedPass]) -> list[LossRows]:
    terms: dict[object, LossRows] = defaultdict(LossRows)
    for captured in passes:
        for error in regression_errors(graph_of(*captured.backward.losses)):
            rows = list(_predicted(captured, error))
            if rows and rows[0].batch:
                terms[error.site, rows[0].batch.weight.name] += rows
    for term in terms.values():
        # One output may hold a policy's logits and, always in the same column, a state's value.
        is_a_column = len({str(row.action) for row in term[:256]}) == 1
        is_sliced = term[0].table in through([term[0].value], Op.SLICE, Op.VIEW)
        for row in term if is_a_column and is_sliced else ():
            row.action = row.table = None
    return list(terms.values())


def scored(passes: list[CapturedPass], scores: dict[Value, Actions]) -> list[LossRows]:
    terms: dict[object, LossRows] = defaultdict(LossRows)
    for captured in passes:
        graph = graph_of(*captured.backward.losses)
        differences = (list(map(_reshaped, v.parents)) for v in graph if v.is_a(Op.SUBTRACT))
        normalised_later = {sides[0] for sides in differences if sides[-1].is_a(Op.LOG_SUM_EXP)}
        for value in sorted(filter(scores.__contains__, graph), key=lambda value: value.serial):
            score, gradient = scores[value], captured.gradients.get(value)
            if gradient is None or not (score.is_normalised or value in normalised_later):
                continue
            each = gradient.reshape(len(score.actions), -1)
            if score.choices and each.shape[1] > 1:  # a product with a one-hot row
                each = np.take_along_axis(each, score.actions.astype(int), 1)
            is_ignored = (score.actions[:, 0] < 0) & bool(score.choices)  # as the label -100 is
            numbers = captured.direction * each.mean(1) * score.slope * ~is_ignored
            for place in np.flatnonzero(numbers)[:MAX_ROWS_PER_PASS].tolist():
                index = 0 if score.rows is None else score.rows[place]
                number = float(numbers[place])
                row = Row(captured, value, place, score.batch, index, number, score.actions[place])
                terms[score.site, captured.backward.site].append(row)
    return list(terms.values())


def match(term: LossRows, matcher: Matcher) -> None:
    """Give each row its state, and the steps that it may stand for."""
    history = matcher.history
    acted_in = {batch: call for call, batches in matcher.acting.items() for batch in batches}
    for rows in term.by_pass():
        serial = rows[0].captured.serial
        for row in rows:
            row.state = NONE if row.batch is None else int(matcher.states(row.batch)[row.index])
            row.steps = history.steps_from(row.state)
            if row.steps and history.visits[row.state] == 1:
                row.step = row.steps[0]
            elif row.batch in acted_in:
                step = history.first_of_call[acted_in[row.batch]] + row.index
                if history.state[step] == row.state and history.serial[step] < serial:
                    row.step = int(step)
        if any(row.step == NONE for row in rows):
            _match_as_the_latest_steps(rows, matcher)
        for row in rows:
            row.steps = row.steps if row.step == NONE else (row.step,)


def _match_as_the_latest_steps(rows: LossRows, matcher: Matcher) -> None:
    """Where states repeat, a whole batch can still spell out the steps that were just taken."""
    history, states = matcher.history, [row.state for row in rows]
    end = int(np.searchsorted(history.serial, rows[0].captured.serial))
    latest = np.arange(max(0, end - len(rows)), end)
    by_stream = latest[np.argsort(history.stream[latest], kind="stable")]
    for steps in (latest, by_stream):
        if history.state[steps].tolist() == states and (len(rows) == 1 or len(set(states)) > 1):
            for row, step in zip(rows, steps.tolist()):
                row.step = step
            return


def _reshaped(value: Value) -> Value:
    return through([value], Op.VIEW, Op.COPY)[-1]


def _predicted(captured: CapturedPass, error: Value) -> Iterator[Row]:
    sides = error.parents[:2]
    attached = [side for side in sides if side.attached]
    if len(attached) == 2:  # an attached target is a sum, and a prediction is none
        attached = [
            s for s in attached if not (_reshaped(s).is_a(Op.ADD) or s.op.name == "setitem")
        ]
    if len(attached) != 1 or (value := attached[0]) not in captured.gradients:
        return
    target = next((side.numbers for side in sides if side is not value), error.number)
    if value.numbers is None or target is None:
        return
    if np.broadcast(target, value.numbers).size != value.numbers.size:
        return
    targets, numbers = (x.ravel().tolist() for x in np.broadcast_arrays(target, value.numbers))
    pushes = captured.direction * captured.gradients[value].ravel()
    origins = _origins(value, numbers)
    found = [
        (i, o) for i in np.flatnonzero(pushes)[:MAX_ROWS_PER_PASS].tolist() if (o := origins[i])
    ]
    uses = Counter(origin[:2] for _, origin in found)
    tables = {source: _table_behind(source) for source in {source for source, _ in uses}}
    for place, (source, index, column) in found:
        table, action = tables[source], None
        if table is source and value.batch and uses[source, index] > 1:
            return  # every action has a target, so no row is one step
        if table is not None:
            is_picked = _rows(table)[index] == numbers[place]
            columns = [column] if table is source else np.flatnonzero(is_picked)
            if len(action := np.array(columns, np.float32)) != 1:
                continue
        row = Row(captured, value, place, source.batch, index, targets[place], action)
        row.prediction, row.push, row.error, row.table = numbers[place], pushes[place], error, table
        yield row


def _rows(value: Value) -> Array:
    """Return a value's numbers, with a row for each row of its batch. Without both, no rows."""
    if value.batch is None or value.numbers is None:
        return np.zeros((0, 0))
    return value.numbers.reshape(len(value.batch.rows), -1)


def _origins(prediction: Value, numbers: list[float]) -> list[tuple[Value, int, int] | None]:
    """For each number, the output that it was taken from, with its row and column there."""
    entries: list[tuple[tuple[Value, int, int], float]] = []
    stack = [prediction]
    while stack:
        if len(table := _rows(value := stack.pop())):
            entries += [((value, i, j), float(n)) for (i, j), n in np.ndenumerate(table)]
        elif value.is_a(*REARRANGING, *SELECTING) and len(entries) < 8 * MAX_ROWS_PER_PASS:
            stack += value.gradient_parents[::-1]
    if [number for _, number in entries] == numbers:
        return [origin for origin, _ in entries]
    counts, origins = Counter(n for _, n in entries), {n: origin for origin, n in entries}
    # A network that starts at zero gives many states the same number.
    return [origins[n] if counts[n] == 1 else None for n in numbers]


def _table_behind(source: Value) -> Value | None:
    """The nearest value that has several numbers for each row, as a Q-network's output has."""

    def onward(value: Value) -> list[Value]:
        by_one_hot = value.is_a(Op.MULTIPLY) and len(value.gradient_parents) == 1
        picks = value.is_a(*REARRANGING, *SELECTING, Op.SUM) and _rows(value).shape[1] <= 1
        return value.gradient_parents if picks or (by_one_hot and value is not source) else []

    tables = [
        v for v in walk([source], onward) if _rows(v).shape[1] > 1 and v.batch is source.batch
    ]
    return tables[-1] if tables else None
