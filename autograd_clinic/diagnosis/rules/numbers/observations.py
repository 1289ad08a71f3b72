"""Environment to policy: the network acts on the latest observation, scaled as in training."""

import re
from collections import defaultdict

import numpy as np

from ...facts.graph import NetworkInput
from .. import lines
from ..findings import Advice, Problem
from .analysis import MIN_EVENTS, MIN_ROWS, Acting, Analysis, Outcomes, Passed, some
from .fitting import mostly
from .history import NONE, distinct

# fmt: off
ADVANCE = Advice("16_observation_destroyed", "After each `step`, keep the observation that it "
    "returned, as in `obs = next_obs`, and make the network's next input from that.")
OLD_OBSERVATION = Problem(
    kind="observation", level="fault", title="OLD OBSERVATION",
    message="In {count} steps the environment returned a new observation, but the network at "
    "{network} got an older one.", advice=ADVANCE,
)
RESET_IGNORED = Problem(
    kind="observation", level="fault", title="NEW START IGNORED",
    message="{site} begins a new episode, but its observation is not used. {count} episodes began "
    "with the last observation of the episode before.",
    advice=Advice("16_observation_destroyed", "Keep what it returns, as in `obs, _ = env.reset()`, "
    "and make the network's input from that."),
)
INFORMATION_LOST = Problem(
    kind="observation", level="fault", title="OBSERVATIONS COLLAPSE",
    message="{site} gives the network only whole numbers. The environment returned {shown} "
    "different observations, and the network got only {left} different inputs.",
    advice=Advice("16_observation_destroyed", "Look for a cast to integers, or for a buffer of "
    "integers, and use `float32` there. A cast to bytes suits only pixels."),
)
TWO_SCALINGS = Problem(
    kind="observation", level="suspicion", title="SCALED ON ONE SIDE ONLY",
    message="The same observation gives the network one input when it acts, at {acting}, and "
    "another input when it trains, at {training}.",
    advice=Advice("16_observation_destroyed", "Scale the observations in one function, and call it "
    "in both places."),
)
# fmt: on

# An encoding that keeps less than this fraction of the different observations apart has collapsed.
COLLAPSED = 0.25
SAME_INPUT = 0.01  # the tolerance for a cast to half precision
_A_CAST = r"(?i)(obs|state|frame).*(dtype=|astype\()[\w.']*(int|long)"


def information_is_kept(run: Analysis) -> Outcomes:
    history = run.history
    shown = history.observations[np.isfinite(history.observations).all(1)]
    if len(shown) < MIN_ROWS or not mostly((shown % 1 != 0).any(1) | (shown.max(1) > 1)):
        return
    by_line: dict[object, list[NetworkInput]] = defaultdict(list)
    # A line that only logs may well ask about a state of zeros.
    in_use = {line.batch.site for line in run.acting if line.decides or len(run.acting) == 1}
    in_use |= {row.batch.site for term in run.terms for row in term if row.batch}
    for batch in run.numbers.batches:
        has_the_width = batch.rows.shape[1] - history.width in (0, history.action.shape[1])
        if batch.site in in_use and has_the_width and not batch.is_index:
            by_line[batch.site, batch.weight].append(batch)
    for batches in by_line.values():
        rows, batch = np.vstack([one.rows for one in batches[: MIN_ROWS * 8]]), batches[0]
        inputs, ids = distinct(rows[:, : history.width])
        are_whole = np.allclose(inputs * 255, np.round(inputs * 255), atol=1e-3)  # or whole / 255
        is_known = (run.matcher.as_it_is(inputs) != NONE)[ids].mean() > COLLAPSED
        is_collapsed = len(ids) >= MIN_ROWS and len(inputs) < COLLAPSED * min(len(ids), len(shown))
        if are_whole and is_collapsed and not is_known:
            table = {"network got": inputs}
            for line in (line for line in run.acting if line.batch.site is batch.site):
                places = some(np.ones(len(line.rows)), distinct(line.rows)[1])
                given = history.observations[history.state[line.steps[places]]]
                table = {"observation": given, "network got": line.rows[places]}
            site = batch.cast_at or run.line_of(batch)
            if not re.search("int|long|byte", site.source):  # they were whole before this line
                site = lines.first(run.source.matching(_A_CAST)) or site
            counts = {"shown": len(shown), "left": len(inputs)}
            yield run.found(INFORMATION_LOST, site, batch, table, **counts)


def input_is_the_latest(run: Analysis) -> Outcomes:
    history = run.history
    last = history.next_state[history.previous]
    has_moved = (history.state != history.state[history.episode]) & ~history.only_resets
    has_changed = has_moved & (history.state != history.state[history.previous])
    is_new = history.is_first & (history.previous != NONE) & (history.state != last)

    def got(line: Acting, states: np.ndarray, among: np.ndarray, at_least: int = 1) -> bool:
        return mostly((line.states == states[line.steps])[among[line.steps]], at_least)

    # Beside a line that keeps up, another may follow one state's value on purpose.
    is_fresh = any(got(line, history.state, has_moved, MIN_EVENTS) for line in run.acting)
    sees_starts = any(got(line, history.state, is_new) for line in run.acting)
    for line in run.acting:
        steps, network = line.steps, run.line_of(line.batch)
        befores = [history.episode[steps], history.previous[steps], history.stream[steps]]
        earlier = history.state[befores]
        is_old = (line.states == earlier).any(0)[has_changed[steps]]
        lags = mostly(is_old, 2 * MIN_EVENTS) or _never_changes(run, line)
        misses_starts = not sees_starts and got(line, last, is_new, MIN_EVENTS)
        if lags and (line.decides or not is_fresh):
            flags, problem = has_changed[steps], OLD_OBSERVATION
            site = lines.advance(run.source, run.step_line) or lines.passing_the_state(
                run.source, run.step_line, network
            )
        elif misses_starts and (line.decides or len(run.acting) == 1):
            flags, problem = is_new[steps], RESET_IGNORED
            site = history.call(steps[flags][-1]).reset_at or network
        else:
            continue
        shown = history.observations[history.state[steps[flags]]]
        table = {"observation": shown, "network got": line.rows[flags]}
        yield run.found(problem, site, line.batch, table, count=flags.sum(), network=network)
    if is_fresh:
        yield Passed("the network acts on the latest observation")


def _never_changes(run: Analysis, line: Acting) -> bool:
    """For inputs that we cannot decode: is each the same as at the start of its episode?"""
    states, episodes = run.history.state[line.steps], run.history.episode[line.steps]
    _, firsts, places = np.unique(episodes, return_index=True, return_inverse=True)
    repeats = (line.rows == line.rows[firsts[places]]).all(1)[states != states[firsts[places]]]
    # A coarse code, such as a tile, may rightly stay the same.
    is_fine = len(distinct(line.rows)[0]) > 1 and mostly((line.rows % 1 != 0).any(1))
    return len(repeats) >= MIN_ROWS and repeats.all() and is_fine


def one_scaling(run: Analysis) -> Outcomes:
    """Statistics that are still being learned move both sides, so one side must be unscaled."""
    for line in (line for line in run.acting if line.decides):
        acted = dict(zip(line.states.tolist(), line.rows))
        acted.pop(NONE, None)
        trained = (b for b in run.numbers.batches if b.attached and b.weight is line.batch.weight)
        for batch in [batch for batch in trained if len(batch.rows) >= MIN_ROWS][-1:]:
            states = run.matcher.states(batch)
            places = [place for place, state in enumerate(states.tolist()) if state in acted]
            if len(places) < MIN_EVENTS or batch.rows.shape[1] != run.history.width:
                continue
            sides = np.array([acted[state] for state in states[places]]), batch.rows[places]
            shown = run.history.observations[states[places]]
            is_raw = [np.allclose(side, shown, SAME_INPUT, SAME_INPUT) for side in sides]
            if is_raw[0] != is_raw[1] and not np.allclose(*sides, SAME_INPUT, SAME_INPUT):
                sites = {"acting": run.line_of(line.batch), "training": run.line_of(batch)}
                table = {"when it acts": sides[0], "when it trains": sides[1]}
                site = sites["training" if is_raw[0] else "acting"]
                yield run.found(TWO_SCALINGS, site, batch, table, **sites)
