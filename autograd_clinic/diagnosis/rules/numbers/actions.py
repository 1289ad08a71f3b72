"""Policy to environment: the actions follow the network, still vary, and can reach every value."""

from collections import defaultdict
from itertools import takewhile

import numpy as np

from ...facts.graph import Array, NetworkInput, NetworkOutput
from ...facts.operations import Op
from ...facts.sites import Site
from .. import lines
from ..findings import Advice, Problem
from .analysis import MIN_EVENTS, MIN_ROWS, SIGMAS, Analysis, NotChecked, Outcomes, Passed
from .fitting import correlation, mostly
from .history import NONE
from .targets import NEGATED_REWARD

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
ONLY_LIMITS = Problem(
    kind="exploration", level="suspicion", title="ACTIONS AT THE LIMITS",
    message="In {count} steps the actor's output lay inside its range, but the action was at or "
    "beyond a limit of the action space, which is {space}. So it hardly follows the network.",
    advice=Advice("11_sample_or_rsample", "Check the size and the mean of the noise, and scale the "
    "action only once."),
)
NARROW_RANGE = Problem(
    kind="exploration", level="suspicion", title="ACTIONS CANNOT REACH THE LIMITS",
    message="{site} limits the actor's output with `{op}`, and that range is not scaled to the "
    "action space. The actions were {range}, but the environment takes {space}.",
    advice=Advice("11_sample_or_rsample", "Use `tanh`, and multiply its result by the action "
    "space's limit. Or wrap the environment in `RescaleAction`."),
)
# fmt: on

# Each squashing function, with what moves its range to that of tanh.
SQUASHES = {"tanh": lambda x: x, "sigmoid": lambda x: 2 * x - 1}
SATURATED = 0.9  # of a tanh
REACHED = 0.75  # of the limit; noise and clipping take a little off
MOSTLY_RANDOM = 0.5  # no schedule ends above this epsilon
ALMOST_RANDOM = 0.9  # and no agent that should improve keeps this one
LONG_STRETCH = 100  # a schedule may pause for this many steps without being taken for a constant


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
        # While epsilon is high the network seldom acts, but then its own `argmin` is the proof.
        picks = {output.op.name for output in batch.outputs} if batch else set()
        if on_worst.all() != on_best.all() and picks & {"argmax", "argmin", "max", "min"}:
            lead *= SIGMAS / np.sqrt(MIN_EVENTS)
        # If the target takes the same side, the environment's "reward" may simply be a cost.
        if batch and lead < -SIGMAS and found.takes != -found.orientation:
            if found.orientation < 0 and (minus := lines.negated_reward(run.source)):
                yield run.found(NEGATED_REWARD, minus, found.term)
            shown = {"values": values[on_worst], "action taken": taken[on_worst]}
            counts = {"count": on_worst.sum(), "others": on_best.sum(), "total": len(taken)}
            yield run.found(WORST_ACTION, _choosing_line(run, batch), found.term, shown, **counts)
        elif lead > SIGMAS:
            yield Passed("the agent prefers the action with the best value")


def _choosing_line(run: Analysis, batch: NetworkInput) -> Site:
    choices = [r for r in batch.outputs if r.op.family is Op.EXTREME or r.op.name.startswith("arg")]
    line = run.line_of(batch)
    return choices[-1].site if choices else lines.choice(run.source, line) or line


def actions_are_sampled(run: Analysis) -> Outcomes:
    for term in run.policies:
        rows = {row.step: row for row in reversed(term) if row.step != NONE}
        if len(rows) < MIN_ROWS or not term.learns_from_rewards:
            continue
        steps, batch, table = run.tables_when_acting(term[0].value)
        is_likeliest = (run.history.action[steps, 0] == table.argmax(1))[np.isin(steps, list(rows))]
        # That sampling would have given these very actions.
        log_prob = sum(run.numbers.scores[row.value].log_probs[row.place] for row in rows.values())
        if batch and len(is_likeliest) >= len(rows) / 2 and is_likeliest.all():
            if log_prob < -(SIGMAS**2):
                yield run.found(NEVER_SAMPLED, _choosing_line(run, batch), term, count=len(rows))
        elif run.pairs or len(is_likeliest):
            yield Passed("the actions are sampled from the policy")


def exploration(run: Analysis) -> Outcomes:
    """The probability of a random action falls over time, or is low from the start."""
    history, is_greedy = run.history, _is_greedy(run)
    for site in {flip.site.place: flip.site for flip in run.numbers.flips}.values():
        flips = np.array([flip[1:] for flip in run.numbers.flips if flip.site.place == site.place])
        steps = np.searchsorted(history.serial, flips[:, 0])
        (serials, thresholds, is_below) = flips[steps < len(history)].T
        steps = steps[steps < len(history)]
        explores_below = _explores_below(is_greedy[steps], is_below > 0)
        if explores_below is None or not mostly(np.diff(steps) > 0, MIN_ROWS):  # one flip a step
            continue
        chance = (thresholds if explores_below else 1 - thresholds).clip(0, 1)
        changes, trained = np.flatnonzero(np.diff(thresholds)), steps[serials > run.first_pass]
        schedule = lines.schedule(run.source, site)
        line = schedule.site if schedule else site
        details = {"test": site, "first": chance[0], "last": chance[-1], "count": len(steps)}
        is_long = len(steps) >= LONG_STRETCH and len(trained) >= LONG_STRETCH / 2
        is_sudden = len(changes) >= 2 and np.ptp(changes) < MIN_EVENTS
        is_sudden &= chance[0] - chance[-1] > MOSTLY_RANDOM
        if len(changes) >= 2 and (np.diff(chance) >= 0).all() and chance[-1] > chance[0]:
            yield run.found(EXPLORES_MORE, line if explores_below else site, **details)
        elif not len(changes) and chance[0] >= ALMOST_RANDOM and is_long:
            if not (explores_below and schedule and lines.can_change(run.source, schedule)):
                yield run.found(EXPLORES_MORE, line if explores_below else site, **details)
            yield NotChecked("exploration, because epsilon has not begun to fall")
        elif is_sudden and len(steps) - changes[-1] > LONG_STRETCH / 2:
            yield run.found(SCHEDULE_SKIPPED, line, **details | {"count": len(changes)})
        elif chance[-1] < max(chance[0], MOSTLY_RANDOM):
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


def _continuous_outputs(run: Analysis) -> list[tuple[NetworkOutput, Array, Array]]:
    """For each result of a network that is as wide as the action: its steps and its numbers."""
    history, found = run.history, defaultdict(list)
    for call, batches in run.matcher.acting.items() if not history.choices else ():
        for output in (output for batch in batches for output in batch.outputs):
            if output.numbers.shape[1] == history.action.shape[1]:
                found[output.site, output.op].append(
                    (output, history.steps_of(call), output.numbers)
                )
    columns = (zip(*rows) for rows in found.values())
    return [
        (outputs[0], np.hstack(steps), np.vstack(numbers)) for outputs, steps, numbers in columns
    ]


def actions_vary(run: Analysis) -> Outcomes:
    """A critic that compares actions can learn only from actions that the policy would not take."""
    history, is_greedy = run.history, _is_greedy(run)
    # The outputs up to where noise is added.
    outputs = takewhile(lambda o: o[0].op.family is not Op.ADD, _continuous_outputs(run))
    for _, steps, numbers in outputs:
        is_inside = (abs(numbers) % 1 != 0).any(1)  # at a limit, clipping takes the noise away
        is_greedy[steps] |= np.isclose(numbers, history.action[steps], atol=1e-6).all(1) & is_inside
    acting = [line.batch for line in run.acting if _is_trained_and_plain(run, line.batch)]
    for found in run.bellmans if acting and not (run.numbers.samples or run.scored) else ():
        is_stored = np.isin(history.stream, [history.stream[s[0]] for s in found.steps if s])
        # A warm-up may be random, but a few discrete actions are soon all tried.
        is_judged = is_stored & (bool(history.choices) | (history.serial > run.first_pass))
        count, flips = is_judged.sum(), run.numbers.flips
        site = lines.action(run.source, run.step_line) or _choosing_line(run, acting[0])
        # Noise always shows, but a random discrete action is rare, and may be the best one.
        needed = LONG_STRETCH if history.choices else MIN_ROWS
        if count >= needed / 2 and not is_greedy[is_judged].all():
            yield Passed("the actions still vary", is_main=not history.choices)
        elif count >= needed and not any(0 < flip.threshold < 1 for flip in flips):
            site = flips[0].site if flips else site
            yield run.found(NO_EXPLORATION, site, acting[0], count=count)


def _is_trained_and_plain(run: Analysis, batch: NetworkInput) -> bool:
    """Return False for a copy, and for a network with noise of its own, such as dropout."""
    graphs = (value for seen in run.training_passes[:2] for value in seen.values)
    return batch.weight.applied and not any(
        v.is_a(Op.NOISE, Op.RANDOM, Op.DROPOUT) and v.call for v in graphs
    )


def whole_range(run: Analysis) -> Outcomes:
    """Where the actor's squashed output is at an end, or in the middle, so is the action."""
    history, low, high = run.history, run.history.low, run.history.high
    outputs = _continuous_outputs(run)
    squashes = [one for one in outputs if one[0].op.name in SQUASHES]
    relus = [one for one in outputs if one[0].op.name == "relu"]
    if relus and low < 0 and not (squashes or run.numbers.samples):
        output, _, numbers = relus[-1]
        space = np.array([low, high])
        yield run.found(NARROW_RANGE, output.site, op="relu", range=numbers, space=space)
    for output, steps, numbers in squashes[-1:] if np.isfinite(high - low) else ():
        place, actions = SQUASHES[output.op.name](numbers).ravel(), history.action[steps].ravel()
        sent = (2 * actions - high - low) / (high - low)  # from -1 to 1, as is the place
        at_an_end = (sent * np.sign(place))[abs(place) > SATURATED]
        in_the_middle = sent[abs(place) < 1 - REACHED]
        is_narrow = len(at_an_end) >= MIN_ROWS and np.mean(at_an_end) < REACHED
        is_one_sided = output.op.name == "sigmoid" and mostly(sent > REACHED - 1, MIN_ROWS)
        is_one_sided &= len(in_the_middle) > 0 and in_the_middle.mean() > 1 - REACHED
        space, inside = np.array([low, high]), sent[abs(place) < SATURATED]
        if mostly(abs(inside) >= 1, MIN_ROWS):
            near = run.source.beside(output.site.caller or output.site)
            near += run.source.beside(run.step_line)
            noise = lines.first([one for one in near if one.has(r"(?i)\+.*(noise|normal\(|randn)")])
            site = noise or lines.action(run.source, run.step_line) or output.site
            yield run.found(ONLY_LIMITS, site, count=len(inside), space=space)
        elif is_one_sided or (is_narrow and abs(correlation(place, sent)) > REACHED):
            site = lines.layer(run.source, output)
            yield run.found(NARROW_RANGE, site, op=output.op.name, range=actions, space=space)
        elif len(at_an_end) >= MIN_ROWS and not is_narrow:
            yield Passed("the actions reach the limits of the action space")
        else:
            yield NotChecked(
                "the range of the actions, because the actor has not reached its limit"
            )
