"""Batch to target, for returns and advantages: each holds the later steps of its episode."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...facts.graph import Array
from ...facts.operations import Op
from ...facts.sites import Site
from ...facts.walks import ancestors
from .. import lines
from ..findings import Advice, Problem
from .analysis import MIN_EVENTS, Analysis, Outcomes, Passed
from .fitting import mostly
from .history import NONE
from .series import Recursion, Series, products_with
from .targets import RESET_AS_NEXT, judge_ends

# fmt: off
BACKWARDS = Problem(
    kind="returns", level="suspicion", title="RETURNS IN REVERSE",
    message="{site} leads to returns in the wrong order. They are those of a discount of "
    "{discount}, with time running the wrong way.",
    advice=Advice("15_shuffled_returns", "Add the rewards up from the last step to the first, then "
    "put the results back in the order of the steps, as with `returns.insert(0, total)`."),
)
WRONG_NEIGHBOURS = Problem(
    kind="returns", level="fault", title="STEPS OUT OF ORDER",
    message="{site} adds up returns over steps that do not follow each other. Each return "
    "includes {discount} times the return of the next row. But in {count} of {total} rows, the "
    "next row is not the next step of the same episode.",
    advice=Advice("15_shuffled_returns", "Compute returns for each environment by itself, in the "
    "order of time. Shuffle afterwards."),
)
LEAKING = Problem(
    kind="returns", level="suspicion", title="RETURNS CROSS EPISODES",
    message="{site} lets returns run on across the end of an episode. In {count} rows, the return "
    "of an episode's last step includes {discount} times the return of the next episode's first "
    "step.",
    advice=Advice("15_shuffled_returns", "Multiply what is carried over by `1 - ended`, where "
    "`ended` is `terminated or truncated` of the same step."),
)
VALUES_ADDED = Problem(
    kind="returns", level="suspicion", title="NO DIFFERENCE OF VALUES",
    message="{site} builds advantages in which a state's value and the next state's value have the "
    "same sign. An advantage holds their difference.",
    advice=Advice("07_advantage_attached", "Use `reward + gamma * next_value - value`."),
)
# fmt: on


def later_rewards_of_the_episode(run: Analysis) -> Outcomes:
    for rollouts in run.series:
        first, recursion = next(((s, found) for s, found in rollouts if found), rollouts[0])
        if recursion and recursion.slope(2) * recursion.slope(3) > 0:
            site = lines.discounting(run.source) or _line(run, first)
            yield run.found(VALUES_ADDED, site, first.rows)
        is_forwards = [found and found.reward_sign(series) >= 0 for series, found in rollouts]
        if sum(map(bool, is_forwards)) > len(rollouts) / 2:
            yield Passed("returns add up the later rewards, in the order of time")
            continue
        backwards = list(filter(None, (_in_reverse(series) for series, _ in rollouts)))
        # With no discount and one reward, a loss with the wrong sign gives the same numbers.
        may_be_the_sign = recursion and not first.is_target and np.isclose(recursion.discount, 1)
        if len(backwards) >= len(rollouts) / 2 and not may_be_the_sign:
            site = lines.order_of_returns(run.source, _line(run, first))
            steps = np.sort(first.steps)
            table = {"step": run.history.elapsed[steps] + 1, "return": first.at(steps)}
            yield run.found(BACKWARDS, site, first.rows, table, discount=backwards[0].discount)
        for series, found in rollouts[: 2 * MIN_EVENTS]:
            if found is None:
                yield from _follows_other_rows(run, series)


def _in_reverse(series: Series) -> Recursion | None:
    history, steps = series.history, np.sort(series.steps)
    episodes = [steps[history.episode[steps] == one] for one in np.unique(history.episode[steps])]
    for parts in (episodes, [steps]):
        opposite = dict(zip(np.concatenate(parts), np.concatenate([part[::-1] for part in parts])))
        others = np.array([opposite[step] for step in series.steps])
        flipped = replace(series, numbers=series.at(others))
        recursion = flipped.follows(history.successor[series.steps])
        if recursion and (recursion.reward_sign(flipped) > 0 or recursion.slope(2) > 0):
            return recursion
    # Added up from the first step on, each holds the rewards that came before it.
    before = np.where(history.is_first[series.steps], NONE, history.previous[series.steps])
    recursion = replace(series, critics=[]).follows(before)
    return recursion if recursion and recursion.slope(1) > 0 else None


def _follows_other_rows(run: Analysis, series: Series) -> Outcomes:
    history, steps = run.history, series.steps
    for order in (steps.tolist(), *series.orders, sorted(steps.tolist())):
        after = dict(pairwise(order))
        neighbours = np.array([after.get(step, NONE) for step in steps.tolist()])
        # Skipping an opponent's turns, or repeated frames, is in order.
        is_later = (history.episode[neighbours] == history.episode[steps]) & (neighbours > steps)
        is_foreign = ~is_later & ~history.ended[steps] & (neighbours != NONE)
        is_foreign &= neighbours != history.previous[steps]
        if is_foreign.sum() > is_later.sum() / 2 and (found := series.follows(neighbours, True)):
            site = lines.input_of(run.source, _line(run, series))  # the recursion itself is sound
            own, used = (_places(series, some[is_foreign]) for some in (steps, neighbours))
            table = {"this step": own, "uses the return of": used}
            details = {"count": len(own), "total": len(steps), "discount": found.discount}
            yield run.found(WRONG_NEIGHBOURS, site, series.rows, table, **details)


def _places(series: Series, steps: Array) -> list[str]:
    history = series.history
    episodes = np.searchsorted(np.unique(history.episode), history.episode[steps]) + 1
    return [f"episode {e}, step {t}" for e, t in zip(episodes, history.elapsed[steps] + 1)]


def _line(run: Analysis, series: Series) -> Site:
    """Return the line of the recursion, or else the line where the loss first uses its result."""
    row = series.rows[0]
    start = series.source or row.target
    sums = [v for v in ancestors(start) if v.is_a(Op.ADD) and v.call is None] if start else []
    repeated = {site for site, count in Counter(v.site for v in sums).items() if count > MIN_EVENTS}
    if repeated:
        return max((v for v in sums if v.site in repeated), key=lambda v: v.serial).site
    if recursion := lines.recursion(run.source):
        return recursion.site
    products = (product for product, _ in products_with(row.value, row.loss))
    return (row.error or next(products, row.value)).site


def ends_stop_returns(run: Analysis) -> Outcomes:
    history = run.history
    for rollouts in run.series:
        fitted = [(series, recursion) for series, recursion in rollouts if recursion]
        if not fitted:
            continue
        series, recursion = fitted[0]
        steps = np.hstack([one.steps for one, _ in fitted])
        numbers = np.hstack([one.numbers for one, _ in fitted])
        flags = np.hstack([_at_ends(*pair) for pair in fitted])
        is_telling, leaks, stops, goes_on, is_restart = flags
        is_end, is_limit = history.terminated[steps], history.truncated[steps]
        if any(mostly(leaks[is_telling & kind], 2) for kind in (is_end, is_limit)):
            details = {"count": (leaks & is_telling).sum(), "discount": recursion.discount}
            yield run.found(LEAKING, _line(run, series), series.rows, **details)
        elif is_telling.any():
            yield Passed("returns stay inside their episode", is_main=False)
        if series.is_target and recursion.slope(2) > 0:  # plain returns have no bootstrap
            site = lines.discounting(run.source) or _line(run, series)
            if mostly(is_restart[is_limit]):
                yield run.found(RESET_AS_NEXT, site, series.rows, count=is_limit.sum())
            columns = {"reward": history.reward[steps], "target": numbers}
            yield from judge_ends(run, series.rows, site, columns, is_end, is_limit, goes_on, stops)


def _at_ends(series: Series, recursion: Recursion) -> Array:
    """Return, for each row, the flags that say how it was computed if it ends an episode."""
    history, steps, is_zero = series.history, series.steps, recursion.fit.is_zero
    following, carry, slope = history.following[steps], recursion.discount, recursion.slope(2)
    states = history.next_state[steps], history.state[following], history.state[steps]
    final, start, own = map(recursion.value_of, states)
    rest = series.numbers - recursion.fit.offset - recursion.slope(1) * history.reward[steps]
    later = carry * series.at(following)
    # The last step's own bootstrap may be masked or not, and come from either observation.
    bootstraps = [0, slope * final, slope * start, -carry * start]
    bootstraps.append((slope + carry) * final - carry * start)
    unexplained = rest - later - recursion.slope(3) * own
    leaks = np.any([is_zero(unexplained - one) for one in bootstraps], 0)
    is_telling = history.ended[steps] & np.isfinite(later) & ~is_zero(later / 10)
    uses_final, uses_start = (is_zero(rest - (carry + slope) * value) for value in (final, start))
    goes_on = (uses_final | uses_start) & ~is_zero(rest / 3)
    return np.array([is_telling, leaks, is_zero(rest), goes_on, goes_on & ~uses_final])
