"""episode-end: the code takes the end of an episode for something that it was not."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...facts.graph import Array
from ...facts.operations import Op
from ...facts.sites import Site
from ..findings import Advice, Detection, Problem
from .analysis import Analysis, PassedCheck, some, span
from .bellman import arithmetic_behind, target_of
from .fitting import correlation, exact_fit, mostly
from .history import NONE
from .observations import RESET_AS_NEXT
from .returns import first_use
from .rows import LossRows, numbers_of

# fmt: off
NO_RESET = Problem(
    kind="episode-end", level="fault", title="NO RESET",
    message="{site} goes on stepping an episode that is over. {count} of {total} steps came after "
    "its end, with no `reset` in between.",
    advice=Advice("14_terminal_mask", "Call `obs, _ = env.reset()` whenever `terminated or "
    "truncated`."),
)
NO_MASK = Problem(
    kind="episode-end", level="fault", title="NO TERMINAL MASK",
    message="{site} adds a next state's value where there is no next state. {count} rows ended an "
    "episode; their reward was {rewards}, and their targets were {targets}.",
    advice=Advice("14_terminal_mask", "Multiply the next state's value by `1 - terminated`."),
)
INVERTED_MASK = Problem(
    kind="episode-end", level="fault", title="MASK THE WRONG WAY ROUND",
    message="{site} adds the next state's value only where the episode has ended. It did so in "
    "{count} such rows, and in none of the {others} rows whose episode went on.",
    advice=Advice("14_terminal_mask", "Multiply the next state's value by `1 - terminated`, and "
    "check that the stored flag is true at an episode's end."),
)
TIME_LIMIT = Problem(
    kind="episode-end", level="suspicion", title="TIME LIMIT AS TERMINATION",
    message="{site} takes a time limit for the end of the task. {count} rows were only truncated, "
    "and their targets ({targets}) leave out the next state's value, which the other rows have.",
    advice=Advice("14_terminal_mask", "Mask the next state's value with `terminated` alone, and "
    "keep `terminated or truncated` for resetting. If the limit is part of the task, put the time "
    "left in the observation."),
)
ENDS_NOT_STORED = Problem(
    kind="episode-end", level="fault", title="LAST STEPS NEVER TRAINED ON",
    message="{site} never gets an episode's last step into a batch. {ends} episodes terminated, so "
    "about {due} rows should have been last steps. None was, and the agent never learns of an end.",
    advice=Advice("03_dqn_target_attached", "Store each step before you check whether the episode "
    "is over."),
)
RESET_STEPS_STORED = Problem(
    kind="episode-end", level="suspicion", title="RESET STEPS TRAINED ON",
    message="{site} leads to {count} rows that are no real steps. After an episode's end, this "
    "environment spends the next `step` on a reset: it ignores the action, and jumps to a new "
    "start.",
    advice=Advice("14_terminal_mask", "Remember `terminated | truncated`, and leave those copies' "
    "next step out of the buffer or the loss. Or make the vector environment with "
    "`AutoresetMode.SAME_STEP`."),
)
# fmt: on


RESETS = "every episode that ends is reset"
MASK = "targets stop at a termination"
LIMIT = "targets go on at a time limit"
STORED = "last steps are trained on"
MIN_STEPS_PAST_THE_END, MIN_ROWS_DUE = 8, 16


def no_reset(run: Analysis) -> Iterator[Detection | PassedCheck]:
    history = run.history
    # An environment that starts again by itself stops saying that it is over.
    is_last_episode = ~np.isin(
        history.episode,
        history.episode[history.previous[history.is_first & (history.previous != NONE)]],
    )
    # Past a mere time limit the task goes on, so a reset that only comes late does no harm.
    terminations = history.terminated & ~history.after_end
    has_terminated = np.isin(history.episode, history.episode[terminations])
    is_only_episode = is_last_episode & ~np.isin(history.stream, history.stream[~is_last_episode])
    is_dead = history.after_end & history.ended & (has_terminated | is_only_episode)
    trained = np.concatenate(
        [
            [],
            *(history.agreed(is_dead, [r.steps for r in t]) for t in (*run.critics, *run.policies)),
        ]
    )
    is_for_good = not len(trained) and (is_dead & is_last_episode).sum() > len(history) / 2
    if is_dead.sum() >= MIN_STEPS_PAST_THE_END and (
        is_for_good or (trained == 1).sum() >= MIN_STEPS_PAST_THE_END
    ):
        start = int(history.previous[is_dead.argmax()])
        steps = np.flatnonzero(history.episode == history.episode[start])
        steps = steps[steps >= start]
        table = {
            "step": list(history.elapsed[steps] + 1),
            "observation": list(history.observations[history.state[steps]]),
            "reward": list(history.reward[steps]),
            "over": ["yes" if over else "no" for over in history.ended[steps[:8]]],
        }
        yield run.found(
            NO_RESET, history.call(start).site, None, table, count=is_dead.sum(), total=len(history)
        )
    elif history.ended.any() and not is_dead.any():
        yield PassedCheck(RESETS)


def target_line(run: Analysis, term: LossRows, flags: Array) -> Site:
    """The line that adds the bootstrap to the reward in the flagged rows."""
    row = term[int(np.argmax(flags))]
    assert row.error is not None
    target = target_of(row.error, row.value)
    for value in arithmetic_behind(target) if target else []:
        if value.is_a(Op.ADD) and value.learned and not value.output_of:
            return value.site
    return run.source.discounting_line() or row.error.site


@dataclass
class _Targets:
    """A critic's targets, and for each row whether it adds the next state's value."""

    term: LossRows
    site: Site
    columns: dict[str, Array]  # for the finding's table; "reward" and "target" among them
    is_end: Array
    is_limit: Array
    goes_on: Array
    stops: Array
    states: list | None = None  # rows with the same state are shown once

    def table(self, rows: list[int]) -> dict[str, list]:
        return {
            name: ["not used" if np.isnan(number) else number for number in column[rows]]
            for name, column in self.columns.items()
        }

    def found(self, run: Analysis, problem: Problem, flags: Array) -> Detection:
        rewards, targets = (span(self.columns[name][flags]) for name in ("reward", "target"))
        details: dict[str, Any] = {"count": flags.sum(), "rewards": rewards, "targets": targets}
        table = self.table(some(flags, self.states))
        return run.found(problem, self.site, self.term[0], table, **details)

    def judge_time_limits(self, run: Analysis) -> Iterator[Detection | PassedCheck]:
        if mostly(self.goes_on[self.is_limit]):
            yield PassedCheck(LIMIT)
        elif mostly(self.stops[self.is_limit]) and not _excused_as_a_known_horizon(run, self.term):
            yield self.found(run, TIME_LIMIT, self.is_limit)


def masks(run: Analysis) -> Iterator[Detection | PassedCheck]:
    """Check that one-step and n-step targets stop at a termination, and only there."""
    history = run.history
    for found in run.bellmans:
        term, targets, is_known = found.term, numbers_of(found.term), np.isfinite(found.plain)
        ends, limits, over, rewards = (
            history.agreed(column, found.steps)
            for column in (history.terminated, history.truncated, history.ended, history.reward)
        )
        rewards = np.where(np.isnan(rewards), found.rewards, rewards)
        is_end, is_limit = (ends == 1) & is_known, (limits == 1) & is_known
        columns = {"reward": rewards, "next value": found.bootstrap.numbers, "target": targets}
        site, states = target_line(run, term, found.goes_on), [row.state for row in term]
        rows = _Targets(term, site, columns, is_end, is_limit, found.goes_on, found.stops, states)
        # A penalty for ending changes the reward of these rows, but not the slope.
        own = exact_fit(targets[is_end], found.bootstrap.numbers[is_end], found.rewards[is_end])
        has_the_slope = own is not None and abs(own.slopes[0] - found.discount) < 1e-2
        if found.only_at_ends:
            is_ongoing = (over == 0) & is_known
            if mostly(found.stops[is_ongoing], 8):
                shown = [*some(is_end, targets)[:2], *some(is_ongoing, states)[:2]]
                table = rows.table(shown) | {"ended": ["yes" if is_end[i] else "no" for i in shown]}
                yield run.found(
                    INVERTED_MASK, site, term[0], table, count=is_end.sum(), others=is_ongoing.sum()
                )
        elif has_the_slope or mostly(found.goes_on[is_end], 2):
            yield rows.found(run, NO_MASK, is_end)
        else:
            if is_end.any() and not found.goes_on[is_end].any():
                yield PassedCheck(MASK)
            yield from rows.judge_time_limits(run)


def masks_in_returns(run: Analysis) -> Iterator[Detection | PassedCheck]:
    """The same for lambda-returns. Plain Monte Carlo returns have no bootstrap to leave out."""
    history = run.history
    for rollouts in run.series:
        seen = []
        for series, recursion in rollouts:
            if recursion is None or not series.is_target or recursion.slope(2) < 1e-3:
                continue
            steps, fit = series.steps, recursion.fit
            rest = series.numbers - fit.offset - recursion.slope(1) * history.reward[steps]
            discount = recursion.carry + recursion.slope(2)
            final, start = (
                discount * recursion.value_of(s)
                for s in (history.next_state[steps], history.state[history.following[steps]])
            )
            goes_on = (fit.is_zero(rest - final) | fit.is_zero(rest - start)) & ~fit.is_zero(
                rest / 3
            )
            is_restart = goes_on & ~fit.is_zero(rest - final)
            seen.append(
                np.column_stack([steps, series.numbers, fit.is_zero(rest), goes_on, is_restart])
            )
        if not seen:
            continue
        numbers, targets, stops, goes_on, is_restart = np.vstack(seen).T
        steps, term = numbers.astype(int), rollouts[0][0].rows
        is_end, is_limit = history.terminated[steps], history.truncated[steps]
        site = run.source.discounting_line() or first_use(rollouts[0][0])
        columns = {"reward": history.reward[steps], "target": targets}
        rows = _Targets(term, site, columns, is_end, is_limit, goes_on, stops)
        if mostly(goes_on[is_end], 2):
            yield rows.found(run, NO_MASK, is_end)
            continue
        if mostly(stops[is_end]):
            yield PassedCheck(MASK)
        if mostly(is_restart[is_limit]):
            yield rows.found(run, RESET_AS_NEXT, is_limit)
        else:
            yield from rows.judge_time_limits(run)


def _excused_as_a_known_horizon(run: Analysis, term: LossRows) -> bool:
    """If the network is told the time, the limit can be part of the task."""
    rows = [row for row in term if row.batch and row.step != NONE][:512]
    if len(rows) < 8:
        return True
    inputs = np.array([row.batch.rows[row.index] for row in rows if row.batch], float)
    elapsed = run.history.elapsed[[row.step for row in rows]]
    return any(abs(correlation(column, elapsed)) > 0.9999 for column in inputs.T)


def last_steps_not_stored(run: Analysis) -> Iterator[Detection | PassedCheck]:
    history = run.history
    for found in run.bellmans:
        if not mostly(found.leads_there[found.goes_on]):
            continue  # an n-step stretch holds its last steps without beginning at them
        is_matched = np.array([bool(steps) for steps in found.steps])
        if (is_matched & (history.agreed(history.terminated, found.steps) != 0)).any():
            yield PassedCheck(STORED)
            continue
        # A step that ends an episode should be drawn as often as the step that led to it.
        is_end = history.terminated & (history.serial < found.term[-1].captured.serial)
        ends = np.bincount(history.state[is_end], minlength=len(history.visits))
        reached = found.bootstrap.states[found.goes_on & found.leads_there]
        due = np.bincount(reached, minlength=len(ends)) * ends / history.visits.clip(1)
        if due.sum() >= MIN_ROWS_DUE and is_end[due[history.state] > 0].sum() >= 3:
            states = np.argsort(-due)[: np.count_nonzero(due)]
            table = {
                "last step from": list(history.observations[states]),
                "rows due": list(due[states].round()),
                "rows seen": [0] * len(states),
            }
            step = history.call(int(is_end.argmax())).site
            site = run.source.store_after(step) or step
            yield run.found(
                ENDS_NOT_STORED, site, found.term[0], table, due=round(due.sum()), ends=is_end.sum()
            )


def reset_steps_stored(run: Analysis) -> Iterator[Detection]:
    history = run.history
    for term in (*run.critics, *run.policies):
        is_fake = history.agreed(history.only_resets, [row.steps for row in term]) == 1
        steps = list(dict.fromkeys(term[i].steps[0] for i in np.flatnonzero(is_fake)))
        if len(steps) >= 2:
            table = {
                "from (an end)": list(history.observations[history.state[steps]]),
                "reward": list(history.reward[steps]),
                "to (a new start)": list(history.observations[history.next_state[steps]]),
            }
            step = history.call(steps[0]).site
            yield run.found(
                RESET_STEPS_STORED,
                run.source.store_after(step) or step,
                term[0],
                table,
                count=is_fake.sum(),
            )
