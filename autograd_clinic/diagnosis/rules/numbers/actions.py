"""Policy to environment: the actions follow the network, still vary, and can reach every value."""

from collections import defaultdict
from itertools import takewhile

import numpy as np

from ...facts.graph import Array, NetworkInput, NetworkOutput
from ...facts.operations import Op
from ...facts.sites import Site
from ..findings import Advice, Problem
from .analysis import (
    MIN_EVENTS,
    MIN_ROWS,
    SIGMAS,
    Analysis,
    NotChecked,
    Outcomes,
    Passed,
    span,
    written,
)
from .fitting import correlation, mostly
from .history import NONE

# fmt: off
WORST_ACTION = Problem(
    kind="direction", level="suspicion", title="ACTS ON THE WORST ACTION",
    message="{site} acts on the action that the network rates worst. Of {total} actions, {count} "
    "had the worst value and {others} the best.",
    advice=Advice("20_method", "Choose the action with `argmax`."),
)
NEVER_SAMPLED = Problem(
    kind="exploration", level="suspicion", title="ACTIONS ARE NOT SAMPLED",
    message="{site} chooses the likeliest action every time, in all {count} steps that the loss "
    "trains on. A policy gradient is right only for actions that are sampled from the policy.",
    advice=Advice("01_a2c_no_grad", "Sample the action, as in `Categorical(probs).sample()`. Use "
    "the likeliest action only when you evaluate."),
)
EXPLORES_MORE = Problem(
    kind="exploration", level="suspicion", title="EXPLORATION DOES NOT FALL",
    message="The test at {test} chose a random action with probability {first} at first, and with "
    "probability {last} after {count} steps. So the actions do not follow the network more as it "
    "learns.",
    advice=Advice("03_dqn_target_attached", "Either the test is the wrong way round, or epsilon "
    "does not fall. Explore if `random() < epsilon`, and lower epsilon during the training."),
)
SCHEDULE_SKIPPED = Problem(
    kind="exploration", level="suspicion", title="EXPLORATION ENDS AT ONCE",
    message="The test at {test} has a schedule, but the probability of a random action fell from "
    "{first} to its final {last} within {count} steps.",
    advice=Advice("03_dqn_target_attached", "Print epsilon for the first steps. Check the brackets "
    "and the units in its formula."),
)
NO_EXPLORATION = Problem(
    kind="exploration", level="suspicion", title="NO EXPLORATION",
    message="In all {count} steps, the action was exactly the network's own choice. So the critic "
    "never sees what another action would have done.",
    advice=Advice("03_dqn_target_attached", "During the training, add noise to the action, or "
    "take a random action with probability epsilon."),
)
NARROW_RANGE = Problem(
    kind="exploration", level="suspicion", title="ACTIONS CANNOT REACH THE LIMITS",
    message="{site} limits the actor's output with `{op}`, and that range is not scaled to the "
    "action space. The actions were {range}, but the environment takes {space}.",
    advice=Advice("11_sample_or_rsample", "Use `tanh`, and multiply its result by the action "
    "space's limit. Or wrap the environment in `RescaleAction`."),
)
# fmt: on

_PLACES = {"tanh": lambda x: x, "sigmoid": lambda x: 2 * x - 1}
SATURATED = 0.9  # of a tanh
REACHED = 0.75  # of the limit; noise and clipping take a little off
ALMOST_ALWAYS = 0.9
# A schedule may pause for this many steps without being taken for a constant.
LONG_STRETCH = 100


def best_action(run: Analysis) -> Outcomes:
    """An agent that learns Q-values takes the best action more often than the worst."""
    for found in run.bellmans:
        table = found.term[0].table
        if not (table and found.orientation and found.columns_are_actions(run.history)):
            continue
        steps, batch, values = run.tables_when_acting(table)
        worth, taken = found.orientation * values, run.history.action[steps, 0]
        on_best, on_worst = taken == worth.argmax(1), taken == worth.argmin(1)
        lead = (on_best.sum() - on_worst.sum()) / np.sqrt(max(1, on_best.sum() + on_worst.sum()))
        # If the target takes the same side, the environment's "reward" may simply be a cost.
        if batch and lead < -SIGMAS and found.takes != -found.orientation:
            shown = {"values": list(values[on_worst]), "action taken": list(taken[on_worst])}
            counts = {"count": on_worst.sum(), "others": on_best.sum(), "total": len(taken)}
            yield run.found(
                WORST_ACTION, _choosing_line(run, batch), found.term[0], shown, **counts
            )
        elif lead > SIGMAS:
            yield Passed("the agent prefers the action with the best value")


def _choosing_line(run: Analysis, batch: NetworkInput) -> Site:
    choices = [r for r in batch.outputs if r.op.family is Op.EXTREME or r.op.name.startswith("arg")]
    line = run.line_of(batch)
    return choices[-1].site if choices else run.source.choice_after(line) or line


def actions_are_sampled(run: Analysis) -> Outcomes:
    for term in run.policies:
        rows = {row.step: row for row in reversed(term) if row.step != NONE}
        scores = [(run.numbers.scores[row.value], row.place) for row in rows.values()]
        log_probs = np.array([score.log_probs[place] for score, place in scores])
        if len(rows) < MIN_ROWS or not run.learns_from_rewards(term):
            continue
        steps, batch, table = run.tables_when_acting(term[0].value)
        is_trained = np.isin(steps, list(rows))
        is_likeliest = (run.history.action[steps, 0] == table.argmax(1))[is_trained]
        # The sum is the log-probability that sampling would have given these very actions.
        if batch and len(is_likeliest) >= len(rows) / 2 and is_likeliest.all():
            if log_probs.sum() < -(SIGMAS**2):
                yield run.found(NEVER_SAMPLED, _choosing_line(run, batch), term[0], count=len(rows))
        elif run.pairs or len(is_likeliest):
            yield Passed("the actions are sampled from the policy")


def exploration(run: Analysis) -> Outcomes:
    """The probability of a random action falls over time, or is low from the start."""
    history = run.history
    for site in {flip.site.place: flip.site for flip in run.numbers.flips}.values():
        flips = np.array([flip[1:] for flip in run.numbers.flips if flip.site.place == site.place])
        steps = np.searchsorted(history.serial, flips[:, 0])
        flips, steps = flips[steps < len(history)], steps[steps < len(history)]
        if len(set(steps)) < max(MIN_ROWS, 0.9 * len(steps)):
            continue
        thresholds, is_below = flips[:, 1], flips[:, 2] > 0
        explores_below = _explores_below(_is_greedy(run)[steps], is_below)
        if explores_below is None:
            continue
        chance = (thresholds if explores_below else 1 - thresholds).clip(0, 1)
        changes = np.flatnonzero(np.diff(thresholds))
        details = {"test": site, "first": written(chance[0]), "last": written(chance[-1])}
        schedule, trained = run.source.update_of(site), steps[flips[:, 0] > run.first_pass]
        is_stuck = not len(changes) and chance[0] >= ALMOST_ALWAYS and len(trained) >= LONG_STRETCH
        if len(changes) >= 2 and (np.diff(chance) >= 0).all() and chance[-1] > chance[0]:
            is_flipped = thresholds[-1] < thresholds[0]
            line = site if is_flipped else schedule or site
            yield run.found(EXPLORES_MORE, line, None, count=len(steps), **details)
        elif is_stuck and len(set(history.episode[trained])) >= MIN_EVENTS:
            if schedule is None or not explores_below:
                yield run.found(EXPLORES_MORE, site, None, count=len(steps), **details)
            yield NotChecked("exploration, because epsilon has not begun to fall")
        elif (
            len(changes) >= 2
            and np.ptp(changes) < MIN_EVENTS
            and chance[0] - chance[-1] > 0.5
            and len(steps) - changes[-1] > LONG_STRETCH / 2
        ):
            yield run.found(SCHEDULE_SKIPPED, schedule or site, None, count=len(changes), **details)
        elif chance[-1] < max(chance[0], 0.5):
            yield Passed("the probability of a random action falls, or is low")


def _is_greedy(run: Analysis) -> Array:
    """For each step: did a network run, and (with discrete actions) was its best action taken?"""
    history = run.history
    is_greedy = np.zeros(len(history), bool)
    for call, batches in run.matcher.acting.items():
        steps = history.steps_of(call)
        outputs = (output.numbers for batch in batches for output in batch.outputs)
        for table in (table for table in outputs if table.shape[1] == history.choices):
            is_greedy[steps] |= table.argmax(1) == history.action[steps, 0]
    return is_greedy


def _explores_below(is_greedy: Array, is_below: Array) -> bool | None:
    """Tell which outcome of the test explores: the other one always takes the best action."""
    sides = [is_greedy[is_below], is_greedy[~is_below]]
    greedy = [len(side) > 0 and mostly(side) for side in sides]
    if greedy[0] != greedy[1]:
        return greedy[1]
    return None if any(greedy) or all(map(len, sides)) else bool(len(sides[0]))


def _continuous_outputs(run: Analysis) -> dict[object, tuple[NetworkOutput, Array, Array]]:
    """For each result of a network that is as wide as the action: its steps and its numbers."""
    history, found = run.history, defaultdict(list)
    for call, batches in run.matcher.acting.items() if not history.choices else ():
        for output in (output for batch in batches for output in batch.outputs):
            if output.numbers.shape[1] == history.action.shape[1]:
                found[output.site, output.op].append((output, history.steps_of(call)))
    return {
        key: (
            pairs[0][0],
            np.concatenate([s for _, s in pairs]),
            np.vstack([o.numbers for o, _ in pairs]),
        )
        for key, pairs in found.items()
    }


def actions_vary(run: Analysis) -> Outcomes:
    """A critic that compares actions can learn only from actions that the policy would not take."""
    history, is_greedy = run.history, _is_greedy(run)
    outputs = _continuous_outputs(run).values()
    for _, steps, numbers in takewhile(
        lambda one: one[0].op.family is not Op.ADD, outputs
    ):  # noise
        is_greedy[steps] |= np.isclose(numbers, history.action[steps], atol=1e-6).all(1)
    for found in run.bellmans if not (run.numbers.samples or run.scored) else ():
        lines = [line for line in run.acting if _is_trained_and_plain(run, line.batch)]
        steps = np.flatnonzero(
            np.isin(history.stream, [history.stream[s[0]] for s in found.steps if s])
        )
        # A warm-up may be random, but a few discrete actions are soon all tried.
        steps = steps if history.choices else steps[history.serial[steps] > run.first_pass]
        if not lines or len(steps) < LONG_STRETCH / 2:
            continue
        if not is_greedy[steps].all():
            yield Passed("the actions still vary", is_main=not history.choices)
        elif len(steps) >= LONG_STRETCH and not any(
            0 < flip.threshold < 1 for flip in run.numbers.flips
        ):
            site = run.source.action_line(run.step_line) or _choosing_line(run, lines[0].batch)
            site = run.numbers.flips[0].site if run.numbers.flips else site
            yield run.found(NO_EXPLORATION, site, lines[0].batch, count=len(steps))


def _is_trained_and_plain(run: Analysis, batch: NetworkInput) -> bool:
    """Return False for a copy, and for a network with noise of its own, such as dropout."""
    graphs = (value for seen in run.training_passes[:2] for value in seen.values)
    return batch.weight.applied and not any(
        v.is_a(Op.NOISE, Op.RANDOM, Op.DROPOUT) and v.call for v in graphs
    )


def whole_range(run: Analysis) -> Outcomes:
    """Where the actor's squashed output is at an end, or in the middle, so is the action."""
    history = run.history
    squashes = [found for found in _continuous_outputs(run).values() if found[0].op.name in _PLACES]
    for output, steps, numbers in squashes[-1:] if np.isfinite(history.high - history.low) else ():
        place = _PLACES[output.op.name](numbers)  # from -1 to 1, as is the next
        sent = (2 * history.action[steps] - history.high - history.low) / (
            history.high - history.low
        )
        at_an_end, in_the_middle = (
            (sent * np.sign(place))[abs(place) > SATURATED],
            sent[abs(place) < 1 - REACHED],
        )
        is_narrow = len(at_an_end) >= MIN_ROWS and np.mean(at_an_end) < REACHED
        is_one_sided = output.op.name == "sigmoid" and mostly(sent.ravel() > REACHED - 1, MIN_ROWS)
        if is_narrow or (
            is_one_sided and len(in_the_middle) and np.mean(in_the_middle) > 1 - REACHED
        ):
            sizes = {
                "range": span(history.action[steps]),
                "space": span(np.array([history.low, history.high])),
            }
            if (
                abs(correlation(place.ravel(), sent.ravel())) > REACHED or is_one_sided
            ):  # it is what is sent
                yield run.found(
                    NARROW_RANGE, run.source.layer_line(output), None, op=output.op.name, **sizes
                )
        elif len(at_an_end) >= MIN_ROWS:
            yield Passed("the actions reach the limits of the action space")
        else:
            yield NotChecked(
                "the range of the actions, because the actor has not reached its limit"
            )
