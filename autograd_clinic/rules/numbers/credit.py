"""misaligned: a row's action or reward is not the one that went with its observation."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from autograd_clinic.facts.numbers import Array
from autograd_clinic.facts.operations import Op
from autograd_clinic.facts.sites import Site
from autograd_clinic.facts.walks import ancestors, graph_of, walk
from autograd_clinic.rules.findings import Observation
from autograd_clinic.rules.numbers import kinds
from autograd_clinic.rules.numbers.episode_ends import target_line
from autograd_clinic.rules.numbers.fitting import mostly
from autograd_clinic.rules.numbers.history import NONE
from autograd_clinic.rules.numbers.rows import Row, Term, numbers_of
from autograd_clinic.rules.numbers.series import products_with
from autograd_clinic.rules.numbers.study import Held, Study, some

CREDIT = "the loss credits the action that was taken"
FEWEST_ROWS = 24


def wrong_action(study: Study) -> Iterator[Observation | Held]:
    # A row whose next state never followed is imagined, and so is its action.
    narrowed = {
        id(found.term): [
            steps * is_real for steps, is_real in zip(found.steps, found.leads_there.tolist())
        ]
        for found in study.bellmans
        if found.leads_there.mean() > 0.5
    }
    for term in (*study.critics, *study.policies):
        candidates = narrowed.get(id(term)) or [row.steps for row in term]
        credited = [_credited(study, row) for row in term]
        known = {
            (steps, a.tobytes()): (row, steps, a)
            for row, steps, a in zip(term, candidates, credited)
            if steps and a is not None
        }
        if len(known) >= 8:
            rows, steps, actions = map(list, zip(*known.values()))
            is_explained = id(term) in narrowed or not (
                term[0].error or _excused_as_other_actions(term)
            )
            yield from _compare(study, term, rows, steps, np.array(actions), is_explained)


def _credited(study: Study, row: Row) -> Array | None:
    if row.action is not None or row.look is None or study.history.choices:
        return row.action
    given = study.matcher.beside_the_state(row.look)[row.index]
    return given if len(given) else None


def _compare(
    study: Study,
    term: Term,
    rows: Term,
    steps: list[tuple[int, ...]],
    credited: Array,
    is_explained: bool,
) -> Iterator[Observation | Held]:
    history = study.history
    if credited.shape[1] != history.action.shape[1]:
        return
    first = np.array([candidates[0] for candidates in steps])
    taken = history.action[first]
    is_own = np.array(
        [
            np.isclose(history.action[list(s)], a, atol=1e-5).all(1).any()
            for s, a in zip(steps, credited)
        ]
    )
    is_sure = np.isfinite(history.agreed(history.action_id, steps))
    is_discrete = len(np.unique(credited)) <= 32 and (credited % 1 == 0).all()
    if is_own.mean() > 0.98 or (
        is_discrete and _is_a_relabelling(credited[is_sure, 0], history.action_id[first[is_sure]])
    ):
        yield Held(CREDIT)
        return
    if not is_explained and not (term[0].error and _extreme(term)):
        return
    shown = some(~is_own & is_sure)
    table = {
        "observation": list(history.observations[history.state[first[shown]]]),
        "action taken": list(taken[shown]),
        "credited": list(credited[shown]),
    }
    counts = {"count": (~is_own).sum(), "total": len(rows)}
    if (extreme := _extreme(term)) and len(shown) >= 3 and history.choices:
        if is_explained or any(value.learned for value in _targets(term)):
            yield study.found(
                kinds.GREEDY_CREDITED,
                _pick_line(rows[0]),
                rows[0],
                table,
                extreme=extreme,
                **counts,
            )
        return
    is_one = np.array([row.step != NONE for row in rows])
    if is_one.sum() < FEWEST_ROWS or (~is_own[is_one]).mean() < 0.1:
        return
    for which, neighbours in (("before", history.previous), ("after", history.following)):
        has_one = (
            is_one
            & (neighbours[first] != NONE)
            & (history.episode[neighbours[first]] == history.episode[first])
        )
        is_theirs = np.isclose(history.action[neighbours[first]], credited, atol=1e-5).all(1)[
            has_one
        ]
        if len(is_theirs) >= FEWEST_ROWS and is_theirs.mean() > 0.98:
            # If no row begins an episode, it is the observations that have slipped.
            look, has_starts = rows[0].look, history.is_first[first].any()
            site = _pick_line(rows[0]) if has_starts or look is None else study.line_of(look)
            yield study.found(
                kinds.SHIFTED,
                site,
                rows[0],
                table,
                what="action",
                which=which,
                misses=(~is_theirs).sum(),
                count=counts["count"],
                total=len(is_theirs),
            )
            return
    if is_discrete:
        chance = sum(np.mean(credited == a) * np.mean(taken == a) for a in np.unique(credited))
        # A policy is rightly credited with what it proposed, however often that is overridden.
        slack = (1 - chance) / 2 if term[0].error else 1.5 / np.sqrt(is_one.sum())
        is_random = history.choices and is_own[is_one].mean() < chance + slack
    else:
        real = {action.tobytes() for action in history.action}
        is_random = mostly(np.array([a.tobytes() in real for a in credited]) & ~is_own) or (
            not is_own.any() and _is_redrawn(study, term)
        )
    if is_random and np.mean([row.state != NONE for row in term]) > 0.9:
        yield study.found(
            kinds.UNRELATED, _pick_line(rows[0]), rows[0], table, what="actions", **counts
        )


def _is_a_relabelling(columns: Array, actions: Array) -> bool:
    """Whether each column always stands for one action of the environment."""
    pairs = Counter(zip(columns.tolist(), actions.tolist()))
    usual = {column: max(n for (c, _), n in pairs.items() if c == column) for column, _ in pairs}
    is_one_to_one = len({c for c, _ in pairs}) >= len({a for _, a in pairs})
    return len(columns) >= 8 and is_one_to_one and sum(usual.values()) > 0.98 * len(columns)


def _extreme(term: Term) -> str:
    """ "largest" or "smallest", if the prediction is taken by `max` or `min` over a table."""
    row = term[0]
    picks = walk(
        [row.value], lambda value: () if value is row.table else value.gradient_parents[:1]
    )
    names = (
        [v.op.name for v in picks if v.is_a(Op.EXTREME) and len(v.parents) == 1]
        if row.table
        else []
    )
    return ("largest" if "max" in names[0] else "smallest") if names else ""


def _targets(term: Term) -> list:
    error = term[0].error
    return [value for value in ancestors(error)[:8] if not value.attached] if error else []


def _pick_line(row: Row) -> Site:
    if row.error is None:
        return row.value.site
    picks = (v for v in graph_of(row.value) if row.table in v.parents)
    return next((v.site for v in picks), row.look.site if row.look else row.value.site)


def _is_redrawn(study: Study, term: Term) -> bool:
    """Whether the scored actions were drawn in the update, and so never reached the environment."""
    row = term[0]
    return row.error is None and any(
        draw.look is row.look
        and len(draw.actions) > row.place
        and len(draw.actions) > len(study.history.calls[0].table)
        and np.array_equal(draw.actions[row.place], row.action)  # type: ignore[arg-type]
        for draw in study.numbers.draws
    )


def _excused_as_other_actions(term: Term) -> bool:
    """Cloning an expert weighs every row alike, and a critic can judge an action never taken."""
    pushes = numbers_of([row for row in term if row.during is term[0].during])
    if len(pushes) > 1 and np.ptp(pushes) <= 1e-5 * abs(pushes).max():
        return True
    score = term[0].value
    draws = {value for value in ancestors(score)[:24] if value.is_a(Op.RANDOM, Op.NOISE)}
    products = products_with(score, term[0].during.backward.loss)
    factors = [factor for _, factor in products if factor is not None and not factor.attached]
    return not draws.isdisjoint(ancestors(*factors))


def wrong_reward(study: Study) -> Iterator[Observation]:
    history = study.history
    for found in study.bellmans:
        steps = np.array([row.step for row in found.term])
        rows = np.flatnonzero((steps != NONE) & found.goes_on & found.leads_there)
        rows = rows[np.unique(steps[rows], return_index=True)[1]]
        used, steps = found.rewards[rows], steps[rows]
        is_own = np.isclose(used, history.reward[steps], atol=1e-6)
        if len(rows) < FEWEST_ROWS or (~is_own).sum() < FEWEST_ROWS / 2:
            continue
        table = {
            "reward given": list(history.reward[steps[~is_own]]),
            "reward in the target": list(used[~is_own]),
        }
        site, near = target_line(study, found.term, found.goes_on), found.term[0]
        for which, neighbours in (("before", history.previous), ("after", history.following)):
            inside = history.episode[neighbours[steps]] == history.episode[steps]
            is_theirs = np.isclose(used, history.reward[neighbours[steps]], atol=1e-6)[inside]
            if is_theirs.mean() > 0.98:
                yield study.found(
                    kinds.SHIFTED,
                    site,
                    near,
                    table,
                    what="reward",
                    which=which,
                    misses=(~is_theirs).sum(),
                    count=(~is_own).sum(),
                    total=len(is_theirs),
                )
                return
        given = np.isin(found.rewards[rows].astype(np.float32), history.reward.astype(np.float32))
        if mostly(given & ~is_own) and len(np.unique(used)) > len(used) / 2:
            yield study.found(
                kinds.UNRELATED,
                site,
                near,
                table,
                what="rewards",
                count=(~is_own).sum(),
                total=len(rows),
            )
