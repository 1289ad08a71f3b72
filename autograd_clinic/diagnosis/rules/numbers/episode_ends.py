"""episode-end: the code takes the end of an episode for something that it was not."""

from collections.abc import Iterator

import numpy as np

from autograd_clinic.diagnosis.facts.graph import Array
from autograd_clinic.diagnosis.facts.operations import Op
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.rules.findings import Observation
from autograd_clinic.diagnosis.rules.numbers import kinds
from autograd_clinic.diagnosis.rules.numbers.bellman import Bellman, arithmetic_behind, target_of
from autograd_clinic.diagnosis.rules.numbers.fitting import correlation, exact_fit, mostly
from autograd_clinic.diagnosis.rules.numbers.history import NONE
from autograd_clinic.diagnosis.rules.numbers.returns import first_use
from autograd_clinic.diagnosis.rules.numbers.rows import Term, numbers_of
from autograd_clinic.diagnosis.rules.numbers.study import Held, Study, some, span

RESETS = "every episode that ends is reset"
MASK = "targets stop at a termination"
LIMIT = "targets go on at a time limit"
STORED = "last steps are trained on"
FEWEST_STEPS_PAST_THE_END, FEWEST_ROWS_DUE = 8, 16


def no_reset(study: Study) -> Iterator[Observation | Held]:
    history = study.history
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
            *(
                history.agreed(is_dead, [r.steps for r in t])
                for t in (*study.critics, *study.policies)
            ),
        ]
    )
    is_for_good = not len(trained) and (is_dead & is_last_episode).sum() > len(history) / 2
    if is_dead.sum() >= FEWEST_STEPS_PAST_THE_END and (
        is_for_good or (trained == 1).sum() >= FEWEST_STEPS_PAST_THE_END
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
        yield study.found(
            kinds.NO_RESET,
            history.call(start).site,
            None,
            table,
            count=is_dead.sum(),
            total=len(history),
        )
    elif history.ended.any() and not is_dead.any():
        yield Held(RESETS)


def target_line(study: Study, term: Term, flags: Array) -> Site:
    """The line that adds the bootstrap to the reward in the flagged rows."""
    row = term[int(np.argmax(flags))]
    assert row.error is not None
    target = target_of(row.error, row.value)
    for value in arithmetic_behind(target) if target else []:
        if value.is_a(Op.ADD) and value.learned and not value.output_of:
            return value.site
    return study.source.discounting_line() or row.error.site


def masks(study: Study) -> Iterator[Observation | Held]:
    history = study.history
    for found in study.bellmans:
        term, targets = found.term, numbers_of(found.term)
        ends, limits, over = (
            history.agreed(c, found.steps)
            for c in (history.terminated, history.truncated, history.ended)
        )
        rewards = history.agreed(history.reward, found.steps)
        rewards = np.where(np.isnan(rewards), found.rewards, rewards)
        is_end, goes_on, stops = (ends == 1) & np.isfinite(found.plain), found.goes_on, found.stops
        site = target_line(study, term, goes_on)
        # A penalty for ending changes the reward of these rows, but not the slope.
        own = exact_fit(targets[is_end], found.bootstrap.numbers[is_end], found.rewards[is_end])
        has_the_slope = own is not None and abs(own.slopes[0] - found.discount) < 1e-2
        if found.only_at_ends:
            is_ongoing = (over == 0) & np.isfinite(found.plain)
            if mostly(stops[is_ongoing], 8):
                shown = [
                    *some(is_end, targets)[:2],
                    *some(is_ongoing, [row.state for row in term])[:2],
                ]
                table = _table(found, rewards, shown) | {
                    "ended": ["yes" if is_end[i] else "no" for i in shown]
                }
                yield study.found(
                    kinds.INVERTED_MASK,
                    site,
                    term[0],
                    table,
                    count=is_end.sum(),
                    others=is_ongoing.sum(),
                )
            continue
        if has_the_slope or mostly(goes_on[is_end], 2):
            table = _table(found, rewards, some(is_end, [row.state for row in term]))
            yield study.found(
                kinds.NO_MASK,
                site,
                term[0],
                table,
                count=is_end.sum(),
                rewards=span(rewards[is_end]),
                targets=span(targets[is_end]),
            )
            continue
        if is_end.any() and not goes_on[is_end].any():
            yield Held(MASK)
        is_limit = (limits == 1) & np.isfinite(found.plain)
        if mostly(goes_on[is_limit]):
            yield Held(LIMIT)
        elif mostly(stops[is_limit]) and not _excused_as_a_known_horizon(study, term):
            table = _table(found, rewards, some(is_limit, [row.state for row in term]))
            yield study.found(
                kinds.TIME_LIMIT,
                site,
                term[0],
                table,
                count=is_limit.sum(),
                targets=span(targets[is_limit]),
            )


def _table(found: Bellman, rewards: Array, rows: list[int]) -> dict[str, list]:
    later = ["not used" if np.isnan(number) else number for number in found.bootstrap.numbers[rows]]
    return {
        "reward": list(rewards[rows]),
        "next value": later,
        "target": list(numbers_of(found.term)[rows]),
    }


def masks_in_returns(study: Study) -> Iterator[Observation | Held]:
    """The same for lambda-returns. Plain Monte Carlo returns have no bootstrap to leave out."""
    history = study.history
    for rollouts in study.series:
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
        site = study.source.discounting_line() or first_use(rollouts[0][0])
        tables = [
            {"reward": list(history.reward[steps[flags]]), "target": list(targets[flags])}
            for flags in (is_end, is_limit)
        ]
        if mostly(goes_on[is_end], 2):
            yield study.found(
                kinds.NO_MASK,
                site,
                term[0],
                tables[0],
                count=is_end.sum(),
                rewards=span(history.reward[steps[is_end]]),
                targets=span(targets[is_end]),
            )
            continue
        if mostly(stops[is_end]):
            yield Held(MASK)
        if mostly(is_restart[is_limit]):
            yield study.found(kinds.RESET_AS_NEXT, site, term[0], tables[1], count=is_limit.sum())
        elif mostly(goes_on[is_limit]):
            yield Held(LIMIT)
        elif mostly(stops[is_limit]) and not _excused_as_a_known_horizon(study, term):
            yield study.found(
                kinds.TIME_LIMIT,
                site,
                term[0],
                tables[1],
                count=is_limit.sum(),
                targets=span(targets[is_limit]),
            )


def _excused_as_a_known_horizon(study: Study, term: Term) -> bool:
    """If the network is told the time, the limit can be part of the task."""
    rows = [row for row in term if row.look and row.step != NONE][:512]
    if len(rows) < 8:
        return True
    inputs = np.array([row.look.rows[row.index] for row in rows if row.look], float)
    elapsed = study.history.elapsed[[row.step for row in rows]]
    return any(abs(correlation(column, elapsed)) > 0.9999 for column in inputs.T)


def last_steps_not_stored(study: Study) -> Iterator[Observation | Held]:
    history = study.history
    for found in study.bellmans:
        if not mostly(found.leads_there[found.goes_on]):
            continue  # an n-step stretch holds its last steps without beginning at them
        is_matched = np.array([bool(steps) for steps in found.steps])
        if (is_matched & (history.agreed(history.terminated, found.steps) != 0)).any():
            yield Held(STORED)
            continue
        # A step that ends an episode should be drawn as often as the step that led to it.
        is_end = history.terminated & (history.serial < found.term[-1].during.serial)
        ends = np.bincount(history.state[is_end], minlength=len(history.visits))
        reached = found.bootstrap.states[found.goes_on & found.leads_there]
        due = np.bincount(reached, minlength=len(ends)) * ends / history.visits.clip(1)
        if due.sum() >= FEWEST_ROWS_DUE and is_end[due[history.state] > 0].sum() >= 3:
            states = np.argsort(-due)[: np.count_nonzero(due)]
            table = {
                "last step from": list(history.observations[states]),
                "rows due": list(due[states].round()),
                "rows seen": [0] * len(states),
            }
            step = history.call(int(is_end.argmax())).site
            site = study.source.store_after(step) or step
            yield study.found(
                kinds.ENDS_NOT_STORED,
                site,
                found.term[0],
                table,
                due=round(due.sum()),
                ends=is_end.sum(),
            )


def reset_steps_stored(study: Study) -> Iterator[Observation]:
    history = study.history
    for term in (*study.critics, *study.policies):
        is_fake = history.agreed(history.only_resets, [row.steps for row in term]) == 1
        steps = list(dict.fromkeys(term[i].steps[0] for i in np.flatnonzero(is_fake)))
        if len(steps) >= 2:
            table = {
                "from (an end)": list(history.observations[history.state[steps]]),
                "reward": list(history.reward[steps]),
                "to (a new start)": list(history.observations[history.next_state[steps]]),
            }
            step = history.call(steps[0]).site
            yield study.found(
                kinds.RESET_STEPS_STORED,
                study.source.store_after(step) or step,
                term[0],
                table,
                count=is_fake.sum(),
            )
