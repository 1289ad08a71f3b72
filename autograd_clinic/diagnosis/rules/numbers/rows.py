"""Reads each loss into rows: a prediction and its target, or an action and its gradient."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...facts.graph import Array, NetworkInput, Value
from ...facts.numbers import Actions, CapturedPass
from ...facts.operations import REARRANGING, SELECTING, Op
from ...facts.walks import graph_of, walk
from ..roles import regression_errors
from .history import NONE
from .matching import Matcher

MAX_ROWS_PER_PASS = 4096
_RESHAPING = (Op.VIEW, Op.COPY)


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
    def target(self) -> Value | None:
        """The other side of the regression."""
        errors = [self.error] if self.error else []
        for value in walk(errors, lambda v: () if v is self.value else v.gradient_parents):
            if self.value in value.parents:
                return next((side for side in value.parents if side is not self.value), None)
        return None


LossRows = list[Row]  # of one line of a loss, over all its passes


def predictions(passes: list[CapturedPass]) -> list[LossRows]:
    terms: dict[object, LossRows] = defaultdict(list)
    for captured in passes:
        for error in regression_errors(graph_of(*captured.backward.losses)):
            sides = _sides(error)
            if sides and (gradient := captured.gradients.get(sides[0])) is not None:
                rows = list(_predicted(captured, error, *sides, gradient.ravel()))
                if rows and rows[0].batch:
                    terms[error.site, rows[0].batch.weight.name] += rows
    for term in terms.values():
        # One output may hold a policy's logits and, always in the same column, a state's value.
        if (
            term[0].value.is_a(Op.SLICE, Op.VIEW)
            and len({str(row.action) for row in term[:256]}) == 1
        ):
            for row in term:
                row.action = row.table = None
    return list(terms.values())


def scored(passes: list[CapturedPass], scores: dict[Value, Actions]) -> list[LossRows]:
    terms: dict[object, LossRows] = defaultdict(list)
    for captured in passes:
        graph = graph_of(*captured.backward.losses)
        normalised_later = {
            parent
            for value in graph
            if value.is_a(Op.SUBTRACT) and _reshaped(value.parents[-1]).is_a(Op.LOG_SUM_EXP)
            for parent in [_reshaped(value.parents[0])]
        }
        for value in sorted(filter(scores.__contains__, graph), key=lambda value: value.serial):
            score, gradient = scores[value], captured.gradients.get(value)
            if gradient is None or not (score.is_normalised or value in normalised_later):
                continue
            each = gradient.reshape(len(score.actions), -1)
            if score.choices and each.shape[1] > 1:  # a product with a one-hot row
                each = np.take_along_axis(each, score.actions.astype(int), 1)
            log_prob_grad = captured.direction * each.mean(1) * score.slope
            log_prob_grad *= (score.actions[:, 0] >= 0) | (
                not score.choices
            )  # a label that is ignored
            indices = np.zeros(len(log_prob_grad), int) if score.rows is None else score.rows
            terms[score.site, captured.backward.site] += [
                Row(
                    captured,
                    value,
                    i,
                    score.batch,
                    indices[i],
                    float(log_prob_grad[i]),
                    score.actions[i],
                )
                for i in np.flatnonzero(log_prob_grad)[:MAX_ROWS_PER_PASS].tolist()
            ]
    return [term for term in terms.values() if term]


def by_pass(term: LossRows) -> list[LossRows]:
    return grouped(term, [row.captured for row in term])


def by_rollout(term: LossRows) -> list[LossRows]:
    return grouped(term, [row.captured.rollout for row in term])


def grouped(term: LossRows, keys: list) -> list[LossRows]:
    groups = defaultdict(list)
    for row, key in zip(term, keys):
        groups[key].append(row)
    return list(groups.values())


def numbers_of(term: LossRows) -> Array:
    return np.array([row.number for row in term])


def match(term: LossRows, matcher: Matcher) -> None:
    """Give each row its state, and the steps that it may stand for."""
    history = matcher.history
    acted_in = {batch: call for call, batches in matcher.acting.items() for batch in batches}
    for rows in by_pass(term):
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
    while value.is_a(*_RESHAPING) and value.parents:
        value = value.parents[0]
    return value


def _sides(error: Value) -> tuple[Value, Array] | None:
    """The prediction, and the numbers of its target."""
    sides = error.parents[:2]
    attached = [side for side in sides if side.attached]
    if len(attached) == 2:  # an attached target is a sum, and a prediction is none
        attached = [side for side in attached if not _reshaped(side).is_a(Op.ADD)]
        attached = [side for side in attached if side.op.name != "setitem"]
    if len(attached) != 1 or (predicted := attached[0].numbers) is None:
        return None
    others = [side.numbers for side in sides if side is not attached[0]]
    target = others[0] if others else np.full(predicted.shape, error.number, float)
    if target is None or np.broadcast(target, predicted).size != predicted.size:
        return None
    return attached[0], np.broadcast_arrays(target, predicted)[0].ravel()


def _predicted(
    captured: CapturedPass, error: Value, prediction: Value, targets: Array, gradient: Array
) -> Iterator[Row]:
    assert prediction.numbers is not None
    numbers, origins = prediction.numbers.ravel().tolist(), _origins(prediction)
    places = np.flatnonzero(gradient)[:MAX_ROWS_PER_PASS].tolist()
    uses = Counter(origins[place] and origins[place][:2] for place in places)  # type: ignore[index]
    tables: dict[Value, Value | None] = {}
    for place in places:
        if (origin := origins[place]) is None:
            continue
        source, index, column = origin
        if source not in tables:
            tables[source] = _table_behind(source)
        table, action = tables[source], None
        if table is source and prediction.batch and uses[source, index] > 1:
            return  # every action has a target, so no row is one step
        if table is not None and table.batch is not None and table.numbers is not None:
            entries = table.numbers.reshape(len(table.batch.rows), -1)[index]
            columns = [column] if table is source else np.flatnonzero(entries == numbers[place])
            if len(columns) != 1:
                continue
            action = np.array(columns, np.float32)
        yield Row(
            captured,
            prediction,
            place,
            source.batch,
            index,
            float(targets[place]),
            action,
            numbers[place],
            captured.direction * float(gradient[place]),
            error,
            table,
        )


def _origins(prediction: Value) -> list[tuple[Value, int, int] | None]:
    """For each number, the output that it was taken from, with its row and column there."""
    sources: list[Value] = []
    stack = [prediction]
    while stack and len(sources) < MAX_ROWS_PER_PASS:
        value = stack.pop()
        if value.batch is not None and value.numbers is not None:
            sources.append(value)
        elif value.is_a(*REARRANGING, *SELECTING):
            stack += value.gradient_parents[::-1]
    entries = [
        ((source, index, column), number)
        for source in sources
        if source.numbers is not None and source.batch is not None
        for index, row in enumerate(source.numbers.reshape(len(source.batch.rows), -1).tolist())
        for column, number in enumerate(row)
    ]
    numbers = [] if prediction.numbers is None else prediction.numbers.ravel().tolist()
    if [number for _, number in entries] == numbers:
        return [origin for origin, _ in entries]
    counts, origins = Counter(n for _, n in entries), {n: origin for origin, n in entries}
    # A network that starts at zero gives many states the same number.
    return [origins[n] if counts[n] == 1 else None for n in numbers]


def _table_behind(source: Value) -> Value | None:
    """The nearest value that has several numbers for each row, as a Q-network's output has."""

    def is_a_table(value: Value) -> bool:
        has_rows = value.batch is not None and value.numbers is not None
        return has_rows and value.numbers.size > len(value.batch.rows)  # type: ignore[union-attr]

    def onward(value: Value) -> list[Value]:
        by_one_hot = value.is_a(Op.MULTIPLY) and len(value.gradient_parents) == 1
        picks = value.is_a(*REARRANGING, *SELECTING, Op.SUM) and not is_a_table(value)
        return value.gradient_parents if picks or (by_one_hot and value is not source) else []

    tables = [
        value
        for value in walk([source], onward)
        if is_a_table(value) and value.batch is source.batch
    ]
    return tables[-1] if tables else None
