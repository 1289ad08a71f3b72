"""Environment to batch: every row is a step that happened, and its parts belong together."""

from collections import Counter

import numpy as np

from ...facts.graph import Array, NetworkInput
from ...facts.operations import Op
from ...facts.sites import Site
from ...facts.walks import ancestors, graph_of, walk
from .. import lines
from ..findings import Advice, Problem
from ..roles import is_sample
from .analysis import ALMOST_ALL, MIN_EVENTS, MIN_ROWS, SIGMAS, Analysis, Outcomes, Passed, some
from .bellman import comes_later
from .fitting import correlation, mostly
from .history import NONE, History, distinct
from .observations import ADVANCE
from .rows import LossRows, Row
from .series import products_with
from .targets import RESET_AS_NEXT, target_line

# fmt: off
EMPTY_ROWS = Problem(
    kind="replay", level="fault", title="ROWS THAT NEVER HAPPENED",
    message="{count} of the {total} rows that the network at {network} trains on are all zeros. "
    "The environment never returned such an observation.",
    advice=Advice("03_dqn_target_attached", "These look like slots of a buffer that were never "
    "written. Move the buffer's position on after each step, and sample only from the filled "
    "part."),
)
ONLY_FIRSTS = Problem(
    kind="observation", level="fault", title="OLD OBSERVATION",
    message="{count} of the {total} rows that the network at {network} trains on hold the first "
    "observation of an episode.", advice=ADVANCE,
)
ONLY_LASTS = Problem(
    kind="observation", level="fault", title="OBSERVATIONS OVERWRITTEN",
    message="{count} of the {total} rows that the network at {network} trains on hold the newest "
    "observation, or the last one of an episode.",
    advice=Advice("16_observation_destroyed", "Store every step, with a copy of its observation, "
    "as in `obs.copy()`. `torch.from_numpy` and `torch.as_tensor` make no copy."),
)
SAME_STATE = Problem(
    kind="observation", level="fault", title="NEXT STATE IS THE STATE",
    message="In {count} of {total} rows, the next state's value at {network} is computed from the "
    "row's own observation, although the environment moved on.",
    advice=Advice("16_observation_destroyed", "Give the network `next_obs` there. Store each step "
    "before `obs = next_obs`, with a copy of both observations."),
)
NOT_ITS_OWN = Problem(
    kind="misaligned", level="suspicion", title="COLUMNS DO NOT MATCH",
    message="In {count} of {total} rows, {site} uses {what} that does not belong to the row's "
    "observation.{hint}",
    advice=Advice("15_shuffled_returns", "Store each observation with the action that was sent to "
    "the environment, and with what that action led to. Index, shuffle and reshape every column of "
    "a batch in the same way."),
)
GREEDY_CREDITED = Problem(
    kind="misaligned", level="fault", title="NOT THE ACTION TAKEN",
    message="{site} trains the {what} output of each state, whichever action was taken. It was "
    "another action's output in {count} of {total} rows.",
    advice=Advice("03_dqn_target_attached", "Pick the output of the action that was taken, as in "
    "`q.gather(1, action[:, None])`."),
)
NO_NEW_STEPS = Problem(
    kind="replay", level="suspicion", title="NEW STEPS NEVER ARRIVE",
    message="The environment took {count} steps during the training, and none of them ever reached "
    "the network at {network}. About {due} rows should have held one.",
    advice=Advice("03_dqn_target_attached", "Check that new steps are stored, and that the batch "
    "is sampled from the whole buffer."),
)
NEVER_CLEARED = Problem(
    kind="replay", level="suspicion", title="OLD ROLLOUTS STAY",
    message="{data} holds one number for every step since the run began: {sizes} in the first "
    "updates. A policy gradient needs only the latest rollout.",
    advice=Advice("15_shuffled_returns", "Empty every list of the rollout after each update."),
)
# fmt: on


def rows_are_steps(run: Analysis) -> Outcomes:
    """The rows are observations of the environment, from all over its episodes."""
    history, source = run.history, run.source
    is_first, is_last = np.zeros((2, len(history.observations)), bool)
    is_first[history.state[history.is_first]] = True
    is_last[history.next_state[(history.successor == NONE) & (history.next_state != NONE)]] = True
    for term in run.terms:
        inputs = np.array([r.batch.raw[r.index] for r in term if r.batch and not r.batch.is_index])
        if len(inputs) != len(term) or len(term) < MIN_ROWS or not (batch := term[0].batch):
            continue
        states, steps, network = term.column("state"), term.column("step"), run.line_of(batch)
        is_known, details = states != NONE, {"total": len(term), "network": network}
        # Observations from a continuous space are never exactly zero by chance.
        is_empty = ~inputs.any(1) & ~is_known & (history.visits.max() < len(history) / MIN_ROWS)
        if is_empty.mean() > 1 - ALMOST_ALL and mostly(is_known | is_empty):
            # If even the oldest rows are recent, they are being overwritten.
            late = steps[len(term) // 2 :]
            is_stuck = mostly(late[late != NONE] >= history.serial.searchsorted(run.first_pass) - 1)
            site = (lines.buffer_position if is_stuck else lines.sampling)(source)
            yield run.found(
                EMPTY_ROWS, site or run.store_line(network), term, count=is_empty.sum(), **details
            )
        if is_known.sum() < MIN_ROWS:
            continue
        is_newest = np.hstack(
            [np.isin(r.column("state"), _newest(history, r[0])) for r in term.by_pass()]
        )
        is_newest &= len(batch.rows) > MIN_EVENTS * len(history.calls[0].table)
        advance = lines.advance(source, run.step_line) or lines.action(source, run.step_line)
        for problem, flags, is_odd, site in (
            (ONLY_FIRSTS, is_first, is_first[states], advance or network),
            (ONLY_LASTS, is_last, is_last[states] | is_newest, run.store_line(network)),
        ):
            # In a small world, or with short episodes, most states are of this kind anyway.
            is_telling = run.is_continuous and flags[history.state].mean() < 0.5 < is_known.mean()
            if is_telling and is_odd[is_known].mean() > ALMOST_ALL:
                count = is_odd[is_known].sum()
                table = {"network got": inputs}
                yield run.found(problem, site, term, table, count=count, **details)
        yield Passed("the rows of the batch are steps that happened")


def _newest(history: History, row: Row) -> Array:
    """Return the states of the last environment step before a row's backward pass."""
    last = max(0, int(np.searchsorted(history.serial, row.captured.serial)) - 1)
    steps = history.steps_of(history.call_of[last])
    following = history.following[steps]
    return np.r_[history.state[steps], history.next_state[steps], history.state[following]]


def next_observations_belong(run: Analysis) -> Outcomes:
    history = run.history
    for found in run.bellmans:
        term, used = found.term, found.bootstrap.states
        own, steps = term.column("state"), term.column("step")
        is_known = (used != NONE) & (own != NONE) & found.goes_on
        is_odd = is_known & ~found.leads_there
        real = np.nan_to_num(history.agreed(history.next_state, found.steps), nan=NONE).astype(int)
        is_cut = is_known & (steps != NONE) & history.truncated[steps]
        is_restart = is_odd & is_cut & (used == history.state[history.following[steps]])
        sure = np.flatnonzero(is_odd & (steps != NONE) & (history.visits[own] == 1))[: MIN_ROWS**2]
        foreign = sum(not comes_later(history, steps[i], used[i]) for i in sure)
        network, flags = run.line_of(found.bootstrap.batch), is_odd
        if mostly((own == used)[is_known], MIN_ROWS) and is_odd.sum() > is_known.sum() / 2:
            problem, site = SAME_STATE, _same_state_line(run, term[0], found.bootstrap.batch)
        elif mostly(is_restart[is_cut]):
            problem, site, flags = RESET_AS_NEXT, run.store_line(network), is_restart
        elif foreign >= max(MIN_ROWS, len(sure) / 2) and is_odd.sum() > is_known.sum() / 2:
            problem, site = NOT_ITS_OWN, network
        else:
            if mostly(found.leads_there[is_known], MIN_ROWS):
                yield Passed("each row has its own next observation", is_main=False)
            continue
        shown = some(flags & (real != NONE), own)
        columns = {"observation": own, "led to": real, "target used": used}
        table = {name: history.observations[states[shown]] for name, states in columns.items()}
        details = {"count": flags.sum(), "total": is_known.sum(), "network": network, "hint": ""}
        yield run.found(problem, site, term, table, what="a next observation", **details)


def _same_state_line(run: Analysis, row: Row, bootstrap: NetworkInput) -> Site:
    """If one tensor goes into both networks, the call is wrong. Otherwise the buffer is."""
    network = run.line_of(bootstrap)
    is_one_tensor = row.batch is not None and row.batch.origin == bootstrap.origin
    step = run.step_line
    store, advance = run.store_line(network), lines.advance(run.source, step)
    store = advance if advance and advance.line < store.line else store
    return lines.state_as_next_state(run.source) or (network if is_one_tensor else store)


def actions_belong(run: Analysis) -> Outcomes:
    history = run.history
    # A row whose next state never followed is imagined, and so is its action.
    one_step = [found for found in run.bellmans if found.leads_there.mean() > 0.5]
    real_steps = {
        f.term[0]: [s if ok else () for s, ok in zip(f.steps, f.leads_there)] for f in one_step
    }
    for term in run.matched:
        rows, candidates, used = _credited(run, term, real_steps.get(term[0]))
        if len(rows) < MIN_ROWS / 2:
            continue
        steps = np.array([each[0] for each in candidates])
        is_own = _equal(history.action[steps], used)
        for place in (place for place, each in enumerate(candidates) if len(each) > 1):
            is_own[place] = _equal(history.action[list(candidates[place])], used[place]).any()
        is_sure = np.isfinite(history.agreed(history.action_id, candidates))
        taken, is_exact = history.action[steps], rows.column("step") != NONE
        if is_own.mean() > ALMOST_ALL or _is_a_renaming(used[is_sure], taken[is_sure]):
            yield Passed("each row has the action that was taken", is_main=False)
            continue
        if term[0] not in real_steps and (term[0].error or _excused_as_other_actions(run, term)):
            continue
        extreme = _extreme(term[0])
        hint = _shift(history, history.action, steps[is_exact], used[is_exact])
        if extreme:
            is_wrong = history.choices and (~is_own & is_sure).sum() >= MIN_EVENTS
        else:
            is_wrong = hint or _is_unrelated(term, used[is_exact], taken[is_exact])
        resampled = _sampled_again(run, rows, is_own)
        if is_wrong or resampled:
            shown = some(~is_own & is_sure)
            table = {"action taken": taken[shown], "used": used[shown]}
            details = {"count": (~is_own).sum(), "total": len(rows), "hint": hint}
            site, problem = _pick_line(run, term[0]), GREEDY_CREDITED if extreme else NOT_ITS_OWN
            site = resampled or site
            if "before" in hint:  # or the observations come from the step after
                site = lines.next_state_as_state(run.source, run.step_line) or site
            yield run.found(problem, site, term, table, what=extreme or "an action", **details)


def _credited(
    run: Analysis, term: LossRows, candidates: list[tuple[int, ...]] | None
) -> tuple[LossRows, list[tuple[int, ...]], Array]:
    """Return a term's different rows, the steps that each may be, and the action that it uses."""
    different: dict[object, tuple[Row, tuple[int, ...], Array]] = {}
    for row, steps in zip(term, candidates or term.candidates):
        action = row.action
        if action is None and row.batch and not run.history.choices:
            action = run.matcher.beside_the_state(row.batch)[row.index]
        if steps and action is not None and len(action) == run.history.action.shape[1]:
            different[steps, action.tobytes()] = row, steps, action
    found = list(different.values())
    rows = LossRows(one[0] for one in found)
    return rows, [one[1] for one in found], np.array([one[2] for one in found])


def _sampled_again(run: Analysis, rows: LossRows, is_own: Array) -> Site | None:
    """Return the line of a later sample, if that is the one that the environment always got."""
    samples, history, steps = run.numbers.samples, run.history, rows.column("step")
    if rows[0].error or not samples or (~is_own).sum() < MIN_ROWS or len(samples[0].actions) > 1:
        return None
    latest = np.searchsorted([one.serial for one in samples], history.serial[steps], "right") - 1
    sent = [np.array_equal(samples[i].actions[0], a) for i, a in zip(latest, history.action[steps])]
    is_sent = np.array(sent)[~is_own] & (steps[~is_own] != NONE)
    is_second = samples[latest[-1] - 1].serial > history.call(steps[-1]).since
    return samples[latest[-1]].site if is_second and is_sent.mean() > ALMOST_ALL else None


def _equal(numbers: Array, others: Array) -> Array:
    return np.isclose(numbers, others, atol=1e-5).all(1)


def _shift(history: History, column: Array, steps: Array, used: Array) -> str:
    """Say so if the numbers that were used are those of each row's neighbouring step."""
    for which, others in (("before", history.previous[steps]), ("after", history.following[steps])):
        inside = (others != NONE) & (history.episode[others] == history.episode[steps])
        is_theirs = _equal(column[others], used)[inside]
        is_telling = (~_equal(column[steps], used)).sum() >= MIN_ROWS / 2
        if is_telling and len(is_theirs) >= MIN_ROWS and is_theirs.mean() > ALMOST_ALL:
            return f" It belongs to the step {which}."
    return ""


def _is_unrelated(term: LossRows, used: Array, taken: Array) -> bool:
    """An action that was scaled, clipped or sometimes overridden still resembles the original."""
    if len(used) < 2 * MIN_ROWS or not mostly(np.array([row.state != NONE for row in term])):
        return False
    if (used % 1).any():
        return abs(correlation(used.ravel(), taken.ravel())) < min(0.3, SIGMAS / np.sqrt(used.size))
    chance = sum(np.mean(used == one) * np.mean(taken == one) for one in np.unique(used))
    # A policy is rightly credited with what it proposed, however often that is overridden.
    slack = (1 - chance) / 2 if term[0].error else 1.5 / np.sqrt(len(used))
    return not (taken % 1).any() and np.mean(used == taken) < chance + slack


def _is_a_renaming(used: Array, taken: Array) -> bool:
    """Return True if each column of the network always stands for one action."""
    if len(used) < MIN_ROWS / 2 or (used % 1).any():
        return False
    pairs = Counter(zip(distinct(used)[1].tolist(), distinct(taken)[1].tolist()))
    usual = {column: max(n for (c, _), n in pairs.items() if c == column) for column, _ in pairs}
    return len(usual) >= len(distinct(taken)[0]) and sum(usual.values()) > ALMOST_ALL * len(used)


def _extreme(row: Row) -> str:
    """Say which output a row trains, if `max` or `min` picks it among the actions."""
    picks = walk(
        [row.value], lambda v: v.gradient_parents[:1] if row.table not in (None, v) else ()
    )
    names = [v.op.name for v in picks if v.is_a(Op.EXTREME) and len(v.parents) == 1]
    return "" if not names else "largest" if "max" in names[0] else "smallest"


def _pick_line(run: Analysis, row: Row) -> Site:
    if row.error is None:
        site = row.value.site  # in a helper that also samples, the caller passes the action
        return site.caller if site.caller and site.function and _also_samples(run, site) else site
    picks = (v for v in graph_of(row.value) if row.table in v.parents)
    return next((v.site for v in picks), row.batch.site if row.batch else row.value.site)


def _also_samples(run: Analysis, site: Site) -> bool:
    return any(sample.site.function == site.function for sample in run.numbers.samples[:1])


def _excused_as_other_actions(run: Analysis, term: LossRows) -> bool:
    """A policy may clone an expert, and a critic can judge an action that was never taken."""
    score = term[0].value
    samples = {value for value in ancestors(score)[:24] if is_sample(value)}
    products = products_with(score, term[0].loss)
    factors = [factor for _, factor in products if factor is not None and not factor.attached]
    return not (term.learns_from_rewards and samples.isdisjoint(ancestors(*factors)))


def rewards_belong(run: Analysis) -> Outcomes:
    """A shaped reward is the code's own choice. Another step's reward is not."""
    history = run.history
    for found in run.bellmans:
        steps = found.term.column("step")
        rows = np.flatnonzero((steps != NONE) & found.leads_there)
        rows = rows[np.unique(steps[rows], return_index=True)[1]]
        used, steps = found.rewards[rows], steps[rows]
        is_own = np.isclose(used, history.reward[steps], atol=1e-6)
        hint = _shift(history, history.reward[:, None], steps, used[:, None])
        was_given = np.isin(used.astype(np.float32), history.reward.astype(np.float32))
        sums = history.so_far[steps], (history.so_far - history.reward)[steps]
        if mostly(np.isclose(used, sums, rtol=1e-4).any(0) & ~is_own, MIN_ROWS):
            hint = " It is the sum of the episode's rewards so far."
        if hint or (mostly(was_given & ~is_own, MIN_ROWS) and len(np.unique(used)) > len(used) / 2):
            table = {"reward given": history.reward[steps[~is_own]], "used": used[~is_own]}
            site = run.store_line(target_line(run, found.term, found.goes_on))
            details = {"count": (~is_own).sum(), "total": len(rows), "hint": hint}
            yield run.found(NOT_ITS_OWN, site, found.term, table, what="a reward", **details)


def new_steps_arrive(run: Analysis) -> Outcomes:
    history = run.history
    for term in run.critics:
        steps = term.column("step")
        if not mostly(steps != NONE) or len(term.by_rollout()) < MIN_ROWS or not term[0].batch:
            continue
        is_stored = np.isin(history.stream, history.stream[steps])  # and not an evaluation's
        is_new = is_stored & (history.serial > term[0].captured.serial)
        so_far = np.searchsorted(history.serial, [row.captured.serial for row in term]) - 1
        due = (np.cumsum(is_new)[so_far] / np.cumsum(is_stored)[so_far].clip(1)).sum()
        if is_new[steps[steps != NONE]].any():
            yield Passed("new steps reach the batch", is_main=False)
        elif due > SIGMAS**2:
            network = run.line_of(term[0].batch)
            site = lines.sampling(run.source) or run.store_line(network)
            details = {"count": is_new.sum(), "due": round(due), "network": network}
            yield run.found(NO_NEW_STEPS, site, term, **details)


def old_steps_leave(run: Analysis) -> Outcomes:
    for term in run.policies:
        longest = []
        for rollout in term.by_rollout()[1 : 1 + MIN_EVENTS]:
            row = rollout[0]
            count = np.searchsorted(run.history.serial, row.captured.serial)
            factors = [f for _, f in products_with(row.value, row.loss) if f]
            data = (v for v in ancestors(*factors) if v.is_a(Op.DATA, Op.REWRAP) and not v.learned)
            longest += [value for value in data if value.shape[:1] == (count,)][:1]
        if len({value.shape[0] for value in longest}) == MIN_EVENTS:
            sizes = ", ".join(str(value.shape[0]) for value in longest)
            site = lines.never_emptied(run.source) or longest[0].site
            yield run.found(NEVER_CLEARED, site, term, sizes=sizes, data=longest[0].site)
