"""Batch to target, for one-step targets: `reward + discount * next value`, up to the end."""

import re

import numpy as np

from ...facts.graph import Array, Value
from ...facts.operations import Op
from ...facts.sites import Site
from .. import lines
from ..expressions import source
from ..findings import Advice, Problem
from ..kinds import Rank
from .analysis import ALMOST_ALL, MIN_ROWS, SIGMAS, Analysis, NotChecked, Outcomes, Passed, some
from .bellman import arithmetic_behind
from .fitting import correlation, exact_fit, mostly
from .history import NONE
from .rows import LossRows

# fmt: off
FORMULA = Advice("14_terminal_mask", "The target should be `reward + gamma * next_value * (1 - "
    "terminated)`, with `gamma` a little below 1.")
WRONG_DISCOUNT = Problem(
    kind="returns", level="suspicion", title="DISCOUNT OF {discount}",
    message="{site} builds targets that hold {discount} times the next state's value. A discount "
    "should lie between 0.5 and 1, and is usually about 0.99.", advice=FORMULA,
)
NO_REWARD = Problem(
    kind="returns", level="fault", title="NO REWARD IN THE TARGET",
    message="{site} builds targets that are only {discount} times the next state's value. The "
    "environment's rewards of {rewards} do not reach them.", advice=FORMULA,
)
WHOLE_BATCH = Problem(
    kind="returns", level="fault", title="ONE VALUE FOR EVERY ROW",
    message="{site} takes `{op}` over the whole batch, so all {count} rows get the same next "
    "value.",
    advice=Advice("03_dqn_target_attached", "Take it over the actions of each row, as in "
    "`q.max(dim=1).values`."),
)
INDEX_AS_VALUE = Problem(
    kind="returns", level="fault", title="AN INDEX IN THE TARGET",
    message="{site} puts the number of the best action into the target, and not its value.",
    advice=Advice("03_dqn_target_attached", "Use `q.max(dim=1).values`, which is `[0]` of that "
    "pair."),
)
WORST_IN_TARGET = Problem(
    kind="direction", level="suspicion", title="TARGET OF THE WORST ACTION",
    message="{site} builds targets from the worst Q-value of the next state, in {count} rows.",
    advice=Advice("03_dqn_target_attached", "Take the `max` over the next state's actions."),
)
NEGATED_REWARD = Problem(
    kind="direction", level="suspicion", title="THE REWARD IS NEGATED",
    message="{site} negates the reward, and the agent then looks for the highest value. So it "
    "learns to earn as little reward as it can.",
    advice=Advice("20_method", "Remove the minus sign. A reward that is negative needs none."),
)
NO_MASK = Problem(
    kind="episode-end", level="fault", title="NO TERMINAL MASK",
    message="{site} adds a next state's value where there is no next state. {count} rows ended an "
    "episode; their reward was {rewards}, and their targets were {targets}.",
    advice=Advice("14_terminal_mask", "Multiply the next state's value by `1 - terminated`. If "
    "that mask is there already, it gets the wrong flag. Check what is stored, and that you unpack "
    "`terminated` before `truncated` from `env.step`."),
)
INVERTED_MASK = Problem(
    kind="episode-end", level="fault", title="MASK THE WRONG WAY ROUND",
    message="{site} leaves the next state's value out of {count} rows whose episode went on.{ends}",
    advice=Advice("14_terminal_mask", "Multiply the next state's value by `1 - terminated`, and "
    "check that the stored flag is true only at an episode's end."),
)
TIME_LIMIT = Problem(
    kind="episode-end", level="suspicion", title="TIME LIMIT AS TERMINATION",
    message="{site} takes a time limit for the end of the task. {count} rows were only truncated, "
    "and their targets ({targets}) leave out the next state's value, which the other rows have.",
    advice=Advice("14_terminal_mask", "Mask the next state's value with `terminated` alone, and "
    "keep `terminated or truncated` for resetting. If the limit is part of the task, put the time "
    "left in the observation."), rank=Rank.MINOR,
)
RESET_AS_NEXT = Problem(
    kind="observation", level="suspicion", title="NEXT STATE IS A NEW START",
    message="In {count} rows that hit a time limit, the next state's value is computed from the "
    "start of the next episode. The environment had already been reset.",
    advice=Advice("14_terminal_mask", "For those rows use the last observation: "
    "`info[\"final_obs\"]`, or in Stable-Baselines3 `info[\"terminal_observation\"]`. With a "
    "single environment, store the step before `reset`."), rank=Rank.MINOR,
)
# fmt: on

SHORT_SIGHTED = 0.49  # with a smaller discount, a reward two steps ahead hardly counts


def target_line(run: Analysis, term: LossRows, flags: Array) -> Site:
    """Return the line that adds the next value to the reward in the flagged rows."""
    row = term[int(np.argmax(flags))]
    for value in arithmetic_behind(row):
        if value.is_a(Op.ADD, Op.SUBTRACT) and value.learned and not value.output_of:
            return value.site
    return lines.discounting(run.source) or (row.error or row.value).site


def next_value_of_the_row(run: Analysis) -> Outcomes:
    """A target is made of its own row's next value: not the whole batch's, and not an index."""
    for term in run.critics:
        for value in arithmetic_behind(term[-1]):
            table = value.parents[0] if value.is_a(Op.EXTREME) and len(value.parents) == 1 else None
            is_arithmetic = value.is_float and value.is_a(Op.ADD, Op.MULTIPLY)
            for index in map(source, value.parents if is_arithmetic else ()):
                if not index.is_float and (index.is_a(Op.EXTREME) or index.op.name == "argmax"):
                    yield run.found(INDEX_AS_VALUE, index.site, term)
            if table and table.batch and len(table.batch.rows) > 1 and not value.shape:
                count = len(table.batch.rows)
                yield run.found(WHOLE_BATCH, value.site, term, op=value.op.name, count=count)


def one_step_formula(run: Analysis) -> Outcomes:
    history = run.history
    for found in (found for found in run.bellmans if not found.only_at_ends):
        site, discount = target_line(run, found.term, found.goes_on), found.discount
        given, targets = history.agreed(history.reward, found.steps), found.term.column("number")
        # A reward may be shaped, so that only an episode's last step has one.
        rest = targets - found.discount * found.bootstrap.numbers
        has_reward = ~found.fit.is_zero(targets) & ~found.fit.is_zero(rest)
        has_ends = (history.agreed(history.ended, found.steps) == 1).any()
        is_rewarded = np.nan_to_num(given) != 0
        # A small slope can also be a temperature's, so it counts only where it is written down.
        number = rf"(?<![\d.]){discount:.4g}0*\b"
        setting = run.source.only(rf"(?i)(gamma|discount).*{number}")
        is_written = setting or re.search(rf"{number} ?\*", site.source)
        if not found.is_usual or (discount < SHORT_SIGHTED and is_written):
            if discount > 0 or not _excused_as_a_game(run):
                yield run.found(WRONG_DISCOUNT, setting or site, found.term, discount=discount)
        elif has_ends and is_rewarded.sum() >= MIN_ROWS and not has_reward[is_rewarded].any():
            yield run.found(NO_REWARD, site, found.term, discount=discount, rewards=given)
        elif any(v.is_a(Op.MEAN) and v.batch for v in arithmetic_behind(found.term[0])):
            yield NotChecked("the next value is a mean. Check that it needs no sum", is_main=True)
        else:
            yield Passed(f"each target is the reward plus {discount:.3g} times the next value")


def _excused_as_a_game(run: Analysis) -> bool:
    """A game of two players has its rewards at the end, and its next value is the opponent's."""
    return not run.history.reward[~run.history.ended].any()


def ends_stop_targets(run: Analysis) -> Outcomes:
    history = run.history
    for term in run.critics:
        found = next((found for found in run.bellmans if found.term is term), None)
        steps = found.steps if found else term.candidates
        columns = history.terminated, history.truncated, history.ended, history.reward
        ends, limits, over, rewards = (history.agreed(column, steps) for column in columns)
        targets = term.column("number")
        if found is None or found.only_at_ends:
            # With few ends there is no formula to fit, but a bootstrap that counts for nothing.
            has_next = found or any(value.output_of for value in arithmetic_behind(term[-1]))
            rewards, targets = rewards[over == 0], targets[over == 0]
            if not has_next or len(targets) < MIN_ROWS / 2:
                continue
            fit = exact_fit(targets, rewards)
            plain = fit.of(rewards) if fit else targets[0] if np.ptp(rewards) == 0 else rewards
            if np.isclose(targets, plain, atol=1e-5).mean() > ALMOST_ALL:
                site = target_line(run, term, found.goes_on if found else over == 0)
                more = " It adds that value only where the episode has ended." if found else ""
                table = {"reward": rewards, "target": targets}
                yield run.found(INVERTED_MASK, site, term, table, count=len(targets), ends=more)
            continue
        is_end, is_limit = ((flags == 1) & np.isfinite(found.plain) for flags in (ends, limits))
        # A penalty for ending changes the reward of these rows, but not the slope.
        own = exact_fit(targets[is_end], found.bootstrap.numbers[is_end], found.rewards[is_end])
        has_the_slope = bool(own and np.isclose(own.slopes[0], found.discount, atol=0.01))
        goes_on = found.goes_on | (is_end & has_the_slope)
        rewards = np.where(np.isnan(rewards), found.rewards, rewards)
        table = {"reward": rewards, "next value": found.bootstrap.numbers, "target": targets}
        site = target_line(run, term, found.goes_on)
        yield from judge_ends(run, term, site, table, is_end, is_limit, goes_on, found.stops)


def judge_ends(
    run: Analysis,
    term: LossRows,
    site: Site,
    columns: dict[str, Array],
    is_end: Array,
    is_limit: Array,
    goes_on: Array,
    stops: Array,
) -> Outcomes:
    """A target stops at a termination, and goes on at a time limit. Each array has a row's flag."""
    step = run.step_line
    if mostly(goes_on[is_end], 2):
        problem, flags = NO_MASK, is_end
        if re.search(r"trunc\w*, *(term|done)\w*,", step.source):
            site = step
        elif any(map(_applies_a_mask, arithmetic_behind(term[0]))):
            site = lines.stored_flag(run.source, step) or site  # the mask has a wrong flag
    else:
        if is_end.any() and not goes_on[is_end].any():
            yield Passed("targets stop at a termination", is_main=False)
        else:
            yield NotChecked("terminations, because none was in a batch")
        if mostly(goes_on[is_limit]):
            yield Passed("targets go on at a time limit", is_main=False)
        if not mostly(stops[is_limit]) or _excused_as_part_of_the_task(run, term):
            return
        problem, flags = TIME_LIMIT, is_limit
    shown = some(flags, columns["target"])
    table = {name: column[shown] for name, column in columns.items()}
    details = {name + "s": columns[name][flags] for name in ("reward", "target")}
    yield run.found(problem, site, term, table, count=flags.sum(), **details)


def _applies_a_mask(value: Value) -> bool:
    has_a_column = any(p.shape and p.shape[0] > 1 and p.layer is None for p in value.parents)
    return value.learned and has_a_column and (value.is_a(Op.MULTIPLY, Op.MASK) or value.op.fills)


def _excused_as_part_of_the_task(run: Analysis, term: LossRows) -> bool:
    """The old API gives only `done`. And a network that is told the time can learn the limit."""
    rows = [row for row in term if row.batch and row.step != NONE][: MIN_ROWS**2]
    if len(rows) < MIN_ROWS / 2 or run.history.calls[0].has_one_flag:
        return True
    inputs = np.array([row.batch.rows[row.index] for row in rows if row.batch], float)
    elapsed = run.history.elapsed[[row.step for row in rows]]
    return any(np.isclose(abs(correlation(column, elapsed)), 1, atol=1e-4) for column in inputs.T)


def best_next_action(run: Analysis) -> Outcomes:
    for found in run.bellmans:
        table = found.term[0].table
        if table and found.orientation and found.takes == -found.orientation:
            if found.orientation < 0 and (site := lines.negated_reward(run.source)):
                yield run.found(NEGATED_REWARD, site, found.term)
            steps, _, values = run.tables_when_acting(table)
            # An agent that also acts on the worst value takes the "reward" for a cost.
            on_worst = run.history.action[steps, 0] == (found.orientation * values).argmin(1)
            if on_worst.sum() - len(steps) / 2 > SIGMAS * np.sqrt(len(steps)) / 2:
                continue
            sites = [v.site for v in arithmetic_behind(found.term[0]) if v.is_a(Op.EXTREME)]
            sites += [r.site for r in found.bootstrap.batch.outputs if r.op.family is Op.EXTREME]
            site = sites[0] if sites else target_line(run, found.term, found.goes_on)
            yield run.found(WORST_IN_TARGET, site, found.term, count=found.goes_on.sum())
