"""Explains a loss's targets as `reward + discount * bootstrap`, if that is what they are."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...facts.graph import Array, NetworkInput, NetworkOutput, Value
from ...facts.operations import Op
from ...facts.walks import walk
from .fitting import ALIKE, Fit, correlation, exact_fit, mostly
from .history import NONE, History
from .matching import Matcher
from .rows import LossRows, Row

MAX_INPUTS_IN_LINE, MAX_CANDIDATES, MAX_N_STEPS = 12, 80, 64
SMALLEST_DISCOUNT = 0.05  # a smaller slope can come from a state's likeness to its neighbour
MIN_BOOTSTRAPS = 0.3  # of the rows; those that end an episode may have none


@dataclass
class Bootstrap:
    """A number for each row of a term, which its target may have been made from."""

    batch: NetworkInput
    reading: NetworkOutput
    extreme: str  # "max" or "min" over the actions, if that is what it is
    numbers: Array
    states: Array  # that it was computed for
    is_in_line: bool  # its rows lie beside the term's, whichever states they hold


@dataclass
class Bellman:
    term: LossRows
    bootstrap: Bootstrap
    rewards: Array  # the environment's, or the tensor that the code has in their place
    fit: Fit
    steps: list[tuple[int, ...]]  # of each row, narrowed down by the bootstrap's state
    leads_there: Array  # for each row, whether the bootstrap's state can come after its own
    only_at_ends: bool  # the formula is that of the rows which end an episode
    given: Array  # the environment's rewards

    @property
    def discount(self) -> float:
        return float(self.fit.slopes[0])

    @property
    def is_usual(self) -> bool:
        return 0 < self.discount < 1.0001 and not self.only_at_ends

    @cached_property
    def plain(self) -> Array:
        """What each target would be without its bootstrap."""
        return self.fit.offset + self.fit.slopes[1] * self.rewards

    @cached_property
    def orientation(self) -> int:
        """1 if the critic counts reward, -1 if it counts cost, and 0 if that cannot be told."""
        rows = self.goes_on & np.isfinite(self.given)
        given, used = self.given[rows], self.plain[rows]
        if not rows.any() or np.ptp(given) > 0:
            likeness = correlation(given, used)
            return int(np.sign(likeness)) if abs(likeness) > ALIKE else 0
        is_constant = np.ptp(used) <= self.fit.tolerance < abs(used[0])
        return int(np.sign(given[0] * used[0])) if is_constant else 0

    @property
    def takes(self) -> int:
        """1 if the next value is always the largest Q-value, -1 if the smallest, or else 0."""
        is_known = self.leads_there & np.isfinite(self.bootstrap.numbers) & ~self.stops
        is_always = is_known.any() and self.goes_on[is_known].all()  # SARSA's is only mostly so
        return {"max": 1, "min": -1, "": 0}[self.bootstrap.extreme] if is_always else 0

    def columns_are_actions(self, history: History) -> bool:
        taken = history.agreed(history.action[:, 0], self.steps)
        pairs = ((row.action, one) for row, one in zip(self.term, taken) if np.isfinite(one))
        return mostly(np.array([used is not None and used[0] == one for used, one in pairs]))

    @property
    def stops(self) -> Array:
        return self.fit.is_zero(self.term.column("number") - self.plain) & ~self.goes_on

    @cached_property
    def goes_on(self) -> Array:
        later = self.discount * self.bootstrap.numbers
        fits = self.fit.is_zero(self.term.column("number") - self.plain - later)
        return fits & ~self.fit.is_zero(later / 3)


def explain(term: LossRows, matcher: Matcher) -> Bellman | None:
    history, targets = matcher.history, term.column("number")
    by_action = _by_action(term, history)
    bootstraps = _bootstraps(term, by_action, matcher)
    candidates = [(b, *_narrowed(term, by_action, b, history)) for b in bootstraps]
    # Neighbouring states can have almost the same value, so the right explanation comes first.
    used = {(value.site, value.op) for value in arithmetic_behind(term[0]) if value.batch}
    candidates.sort(key=lambda c: (np.mean(c[2]) < 0.5, c[0].reading.serial, not c[0].is_in_line))
    if len(candidates) > MAX_CANDIDATES:
        candidates.sort(key=lambda c: (c[0].reading.site, c[0].reading.op) not in used)
    tensors, fitting = list(_data_in_targets(term)), []
    for bootstrap, steps, leads_there in candidates[:MAX_CANDIDATES]:
        columns = history.reward, history.terminated, history.ended
        given, terminated, ended = (history.agreed(column, steps) for column in columns)
        # The flags of a row that is out of line, or unknown, cannot sort it.
        inside = (ended != 1) & (bootstrap.states != NONE)
        for at_ends, rows in ((False, inside), (True, terminated == 1)):
            for rewards in (given, *tensors):
                if fit := exact_fit(targets[rows], bootstrap.numbers[rows], rewards[rows]):
                    found = Bellman(
                        term, bootstrap, rewards, fit, steps, leads_there, at_ends, given
                    )
                    if _is_a_bootstrap(found, rows):
                        fitting.append(found)
        if any(found.is_usual for found in fitting):
            break
    return max(fitting, key=lambda found: (found.is_usual, found.only_at_ends), default=None)


def _is_a_bootstrap(found: Bellman, rows: Array) -> bool:
    """Return False for a fit that a state's likeness to its neighbour, or to itself, explains."""
    is_one = np.isclose(abs(found.discount), 1, atol=1e-4)  # as the target's own slope is
    if SMALLEST_DISCOUNT < found.discount < 1 and not is_one:
        return True
    has_rewards = not found.fit.is_zero(np.nan_to_num(found.plain[rows])).all()
    # A wrong sign or a division leaves the size of a usual discount.
    is_plausible = abs(found.discount) > 0.5 and found.leads_there.mean() > 0.5
    return bool(is_plausible and (has_rewards or not is_one))


def arithmetic_behind(row: Row) -> list[Value]:
    """Return what a row's target was made of, down to networks' outputs and data."""
    stops = (Op.LAYER, Op.MATRIX_PRODUCT, Op.REWRAP, Op.DATA)
    counter = iter(range(40))
    return walk(
        filter(None, [row.target]),
        lambda v: () if v.output_of or v.is_a(*stops) or next(counter, None) is None else v.parents,
    )


def _data_in_targets(term: LossRows) -> Iterator[Array]:
    """A shaped reward is not the environment's, but it is a tensor beside the bootstrap."""
    columns: dict[object, Array] = defaultdict(lambda: np.full(len(term), np.nan))
    positions = {row: position for position, row in enumerate(term)}
    for rows in term.grouped(lambda row: row.error):
        sums = [v for v in arithmetic_behind(rows[0]) if v.is_a(Op.ADD) and v.learned][:3]
        size, here = np.prod(rows[0].value.shape), [positions[row] for row in rows]
        for number, addition in enumerate(sums):
            for side in addition.parents:
                if side.layer is None and side.numbers is not None and side.numbers.size == size:
                    numbers = side.numbers.ravel()
                    columns[addition.site, number][here] = numbers[rows.column("place")]
    return iter(columns.values())


def _columns(
    batch: NetworkInput, choices: set[int]
) -> Iterator[tuple[tuple, NetworkOutput, str, Array]]:
    seen: Counter[object] = Counter()
    for reading in batch.outputs:
        key = reading.layer.name, reading.site.place, reading.op
        seen[key] += 1
        if reading.op.name.startswith("arg"):
            continue
        if reading.numbers.shape[1] == 1:
            yield (*key, seen[key]), reading, "", reading.numbers[:, 0]
        elif reading.numbers.shape[1] in choices:
            yield (*key, seen[key], "max"), reading, "max", reading.numbers.max(1)
            yield (*key, seen[key], "min"), reading, "min", reading.numbers.min(1)


def _bootstraps(
    term: LossRows, by_action: list[tuple[int, ...]], matcher: Matcher
) -> list[Bootstrap]:
    """Whatever a network gave since the loss's last pass: row for row, or for the next state."""
    history, table = matcher.history, term[0].table
    choices = {history.choices, table.shape[-1] if table else 0}
    next_states = np.nan_to_num(history.agreed(history.next_state, by_action), nan=NONE)
    found: dict[object, Bootstrap] = {}

    def empty() -> tuple[Array, Array]:
        return np.full(len(term), np.nan), np.full(len(term), NONE)

    start, since, rollout = 0, 0, None
    latest: dict[tuple, dict[int, float]] = {}
    for rows in term.by_pass():
        captured, here = rows[0].captured, slice(start, start + len(rows))
        batches = matcher.between(since, captured.serial)
        start, since = here.stop, captured.serial
        by_state: dict[tuple, dict[int, float]] = defaultdict(dict)
        own = {row.batch for row in rows}
        size = len(rows[0].batch.rows) if len(own) == 1 and rows[0].batch else 0
        in_line = [batch for batch in batches if len(batch.rows) == size][-MAX_INPUTS_IN_LINE:]
        indices, repeats = [row.index for row in rows], Counter[object]()
        for batch in batches:
            states = matcher.states(batch)
            repeats[batch.site, batch.weight, len(batch.rows)] += 1
            for key, reading, extreme, numbers in _columns(batch, choices):
                by_state[key].update(zip(states.tolist(), numbers.tolist()))
                if key not in found:
                    found[key] = Bootstrap(batch, reading, extreme, *empty(), False)
                if batch in in_line and batch not in own:
                    place = key, batch.site, repeats[batch.site, batch.weight, size]
                    beside = found.get(place) or Bootstrap(batch, reading, extreme, *empty(), True)
                    found[place] = beside
                    beside.numbers[here], beside.states[here] = numbers[indices], states[indices]
        if captured.rollout != rollout:  # targets may be computed once, for all the epochs
            rollout, latest = captured.rollout, {}
        latest |= by_state
        for key, known in latest.items():
            known.pop(NONE, None)
            found[key].numbers[here] = [known.get(s, np.nan) for s in next_states[here].tolist()]
            found[key].states[here] = next_states[here]
    # The last steps of a rollout have one-step targets, whatever the other steps have.
    return [b for b in found.values() if np.isfinite(b.numbers).mean() > MIN_BOOTSTRAPS]


def _by_action(term: LossRows, history: History) -> list[tuple[int, ...]]:
    """The steps of each row, without those of another action, if the columns are the actions."""
    if term[0].action is None or not history.choices:
        return term.candidates
    taken = history.action[:, 0].tolist()
    narrowed = [
        tuple(step for step in row.steps if row.action is not None and taken[step] == row.action[0])
        for row in term
    ]
    holds = sum(map(bool, narrowed)) >= 0.98 * sum(bool(row.steps) for row in term)
    return narrowed if holds else term.candidates


def _narrowed(
    term: LossRows, by_action: list[tuple[int, ...]], bootstrap: Bootstrap, history: History
) -> tuple[list[tuple[int, ...]], Array]:
    steps, leads_there = list(by_action), np.zeros(len(term), bool)
    next_states = history.next_state.tolist()
    for position, (row, state) in enumerate(zip(term, bootstrap.states.tolist())):
        for candidates in (steps[position], row.steps):
            if fitting := tuple(step for step in candidates if next_states[step] == state):
                steps[position], leads_there[position] = fitting, True
                break
    return steps, leads_there


def comes_later(history: History, step: int, state: int) -> bool:
    """Whether the episode reaches this state, as the end of an n-step stretch does."""
    for _ in range(MAX_N_STEPS):
        if step == NONE or history.next_state[step] == state:
            break
        step = history.successor[step]
    return step != NONE and history.next_state[step] == state
