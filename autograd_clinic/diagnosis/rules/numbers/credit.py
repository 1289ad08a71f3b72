"""misaligned: a row's action or reward is not the one that went with its observation."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...facts.graph import Array
from ...facts.operations import Op
from ...facts.sites import Site
from ...facts.walks import ancestors, graph_of, walk
from ..findings import Advice, Detection, Problem
from .analysis import Analysis, PassedCheck, some
from .episode_ends import target_line
from .fitting import mostly
from .history import NONE, History
from .observations import UNRELATED
from .rows import LossRows, Row, numbers_of
from .series import products_with

# fmt: off
GREEDY_CREDITED = Problem(
    kind="misaligned", level="fault", title="NOT THE ACTION TAKEN",
    message="{site} trains the {extreme} output of each state, whichever action was taken. It was "
    "another action's in {count} of {total} rows.",
    advice=Advice("03_dqn_target_attached", "Pick the output of the action that was taken, as in "
    "`q.gather(1, action[:, None])`."),
)
SHIFTED = Problem(
    kind="misaligned", level="fault", title="ONE STEP OUT OF LINE",
    message="{site} pairs each observation with the {what} of the step {which} it. So {count} of "
    "{total} rows have another than their own.",
    advice=Advice("15_shuffled_returns", "Keep each action and reward with the observation that "
    "the action was chosen for."),
)
# fmt: on


CREDIT = "the loss credits the action that was taken"
MIN_ROWS = 24


@dataclass
class _Credit:
    """A term's different rows: the steps that each may be, and the action that it credits."""

    history: History
    term: LossRows
    rows: LossRows
    steps: list[tuple[int, ...]]
    credited: Array

    def __post_init__(self) -> None:
        actions = self.history.action
        self.first = np.array([candidates[0] for candidates in self.steps])
        self.taken = actions[self.first]
        pairs = zip(self.steps, self.credited)
        self.is_own = np.array([_equal(actions[list(steps)], one).any() for steps, one in pairs])
        self.is_sure = np.isfinite(self.history.agreed(self.history.action_id, self.steps))
        self.is_one_step = np.array([row.step != NONE for row in self.rows])
        self.is_discrete = bool((self.credited % 1 == 0).all())

    def holds(self) -> bool:
        columns, actions = self.credited[:, 0], self.history.action_id[self.first]
        is_renamed = self.is_discrete and _is_a_relabelling(
            columns[self.is_sure], actions[self.is_sure]
        )
        return self.is_own.mean() > 0.98 or is_renamed

    def found(self, run: Analysis, problem: Problem, site: Site, **details: Any) -> Detection:
        shown = some(~self.is_own & self.is_sure)
        table = {
            "observation": list(self.history.observations[self.history.state[self.first[shown]]]),
            "action taken": list(self.taken[shown]),
            "credited": list(self.credited[shown]),
        }
        details |= {"count": (~self.is_own).sum(), "total": len(self.rows)}
        return run.found(problem, site, self.rows[0], table, **details)


def wrong_action(run: Analysis) -> Iterator[Detection | PassedCheck]:
    # A row whose next state never followed is imagined, and so is its action.
    real_steps = {
        found.term[0]: [
            steps if leads else () for steps, leads in zip(found.steps, found.leads_there.tolist())
        ]
        for found in run.bellmans
        if found.leads_there.mean() > 0.5
    }
    for term in (*run.critics, *run.policies):
        credit = _read(run, term, real_steps.get(term[0]) or [row.steps for row in term])
        if credit is None:
            continue
        is_a_policy, line = term[0].error is None, _pick_line(term[0])
        if credit.holds():
            yield PassedCheck(CREDIT)
        elif _excused_as_other_actions(term) if is_a_policy else term[0] not in real_steps:
            continue
        elif extreme := _extreme(term[0]):
            if run.history.choices and (~credit.is_own & credit.is_sure).sum() >= 3:
                yield credit.found(run, GREEDY_CREDITED, line, extreme=extreme)
        elif (credit.is_one_step & ~credit.is_own).sum() >= MIN_ROWS / 3:
            if shifted := _shifted(run, credit):
                yield shifted
            elif _is_unrelated(run, credit):
                yield credit.found(run, UNRELATED, line, what="actions")


def _read(run: Analysis, term: LossRows, candidates: list[tuple[int, ...]]) -> _Credit | None:
    different = {}
    for row, steps in zip(term, candidates):
        action = row.action
        if action is None and row.batch and not run.history.choices:
            action = run.matcher.beside_the_state(row.batch)[row.index]
        if steps and action is not None and len(action) == run.history.action.shape[1]:
            different[steps, action.tobytes()] = row, steps, action
    if len(different) < 8:
        return None
    rows, steps_of_rows, actions = map(list, zip(*different.values()))
    return _Credit(run.history, term, rows, steps_of_rows, np.array(actions))


def _equal(actions: Array, others: Array) -> Array:
    return (abs(actions - others) < 1e-5).all(1)


def _neighbours(history: History, steps: Array) -> Iterator[tuple[str, Array, Array]]:
    """The steps before and after these, and whether each is in the same episode."""
    for which, links in (("before", history.previous), ("after", history.following)):
        others = links[steps]
        yield which, others, (others != NONE) & (history.episode[others] == history.episode[steps])


def _shifted(run: Analysis, credit: _Credit) -> Detection | None:
    history, row = run.history, credit.rows[0]
    for which, others, inside in _neighbours(history, credit.first):
        is_theirs = _equal(history.action[others], credit.credited)[inside & credit.is_one_step]
        if len(is_theirs) >= MIN_ROWS and is_theirs.mean() > 0.98:
            # If no row begins an episode, it is the observations that have slipped.
            has_starts = history.is_first[credit.first].any()
            site = _pick_line(row) if has_starts or row.batch is None else run.line_of(row.batch)
            return credit.found(run, SHIFTED, site, what="action", which=which)
    return None


def _is_unrelated(run: Analysis, credit: _Credit) -> bool:
    count, credited = credit.is_one_step.sum(), credit.credited
    if count < MIN_ROWS or not mostly(np.array([row.state != NONE for row in credit.term])):
        return False
    if not credit.is_discrete:
        real = {action.tobytes() for action in run.history.action}
        is_anothers = np.array([action.tobytes() in real for action in credited]) & ~credit.is_own
        return mostly(is_anothers) or (not credit.is_own.any() and _is_redrawn(run, credit.rows[0]))
    chance = sum(
        np.mean(credited == one) * np.mean(credit.taken == one) for one in np.unique(credited)
    )
    # A policy is rightly credited with what it proposed, however often that is overridden.
    slack = (1 - chance) / 2 if credit.rows[0].error else 1.5 / np.sqrt(count)
    return bool(run.history.choices and credit.is_own[credit.is_one_step].mean() < chance + slack)


def _is_a_relabelling(columns: Array, actions: Array) -> bool:
    """Whether each column always stands for one action of the environment."""
    pairs = Counter(zip(columns.tolist(), actions.tolist()))
    usual = {column: max(n for (c, _), n in pairs.items() if c == column) for column, _ in pairs}
    is_one_to_one = len({c for c, _ in pairs}) >= len({a for _, a in pairs})
    return len(columns) >= 8 and is_one_to_one and sum(usual.values()) > 0.98 * len(columns)


def _extreme(row: Row) -> str:
    """Which output a row credits, if it is taken by `max` or `min` over the actions."""
    picks = walk(
        [row.value], lambda v: v.gradient_parents[:1] if row.table not in (None, v) else ()
    )
    for value in picks:
        if value.is_a(Op.EXTREME) and len(value.parents) == 1:
            return "largest" if "max" in value.op.name else "smallest"
    return ""


def _pick_line(row: Row) -> Site:
    if row.error is None:
        return row.value.site
    picks = (v for v in graph_of(row.value) if row.table in v.parents)
    return next((v.site for v in picks), row.batch.site if row.batch else row.value.site)


def _is_redrawn(run: Analysis, row: Row) -> bool:
    """Whether the scored actions were drawn in the update, and so never reached the environment."""
    copies = len(run.history.calls[0].table)
    samples = [d for d in run.numbers.samples if d.batch is row.batch and len(d.actions) > copies]
    return row.error is None and any((d.actions[row.index] == row.action).all() for d in samples)


def _excused_as_other_actions(term: LossRows) -> bool:
    """Cloning an expert weighs every row alike, and a critic can judge an action never taken."""
    log_prob_grads = numbers_of([row for row in term if row.captured is term[0].captured])
    if len(log_prob_grads) > 1 and np.ptp(log_prob_grads) <= 1e-5 * abs(log_prob_grads).max():
        return True
    score = term[0].value
    samples = {value for value in ancestors(score)[:24] if value.is_a(Op.RANDOM, Op.NOISE)}
    products = products_with(score, term[0].captured.backward.loss)
    factors = [factor for _, factor in products if factor is not None and not factor.attached]
    return not samples.isdisjoint(ancestors(*factors))


def wrong_reward(run: Analysis) -> Iterator[Detection]:
    history = run.history
    for found in run.bellmans:
        steps = np.array([row.step for row in found.term])
        rows = np.flatnonzero((steps != NONE) & found.goes_on & found.leads_there)
        rows = rows[np.unique(steps[rows], return_index=True)[1]]
        used, steps = found.rewards[rows], steps[rows]
        is_own = np.isclose(used, history.reward[steps], atol=1e-6)
        if len(rows) < MIN_ROWS or (~is_own).sum() < MIN_ROWS / 2:
            continue
        table = {
            "reward given": list(history.reward[steps[~is_own]]),
            "reward in the target": list(used[~is_own]),
        }
        site, near = target_line(run, found.term, found.goes_on), found.term[0]
        details: dict[str, Any] = {"count": (~is_own).sum(), "total": len(rows)}
        for which, others, inside in _neighbours(history, steps):
            if np.isclose(used, history.reward[others], atol=1e-6)[inside].mean() > 0.98:
                yield run.found(SHIFTED, site, near, table, what="reward", which=which, **details)
                return
        was_given = np.isin(used.astype(np.float32), history.reward.astype(np.float32))
        if mostly(was_given & ~is_own) and len(np.unique(used)) > len(used) / 2:
            yield run.found(UNRELATED, site, near, table, what="rewards", **details)
