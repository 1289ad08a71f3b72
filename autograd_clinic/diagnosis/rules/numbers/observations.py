"""observation: the network does not see what the environment showed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...facts.graph import Array, NetworkInput
from ...facts.numbers import is_a_digest
from ...facts.sites import Site
from ..findings import Advice, Detection, Problem
from .analysis import Analysis, PassedCheck, some
from .bellman import comes_later
from .fitting import mostly
from .history import NONE, distinct

# fmt: off
NEVER_ADVANCED = Problem(
    kind="observation", level="fault", title="OLD OBSERVATION",
    message="{site} gives the network an old observation. In {count} steps the environment showed "
    "a new one, and the network got {which}.",
    advice=Advice("16_observation_destroyed", "After each `step`, make the network's input again "
    "from the observation that it returned."),
)
RESET_IGNORED = Problem(
    kind="observation", level="fault", title="NEW START IGNORED",
    message="{site} begins a new episode, but its observation is not used. In {count} episodes, "
    "the first step was taken for the last observation of the episode before.",
    advice=Advice("16_observation_destroyed", "Keep what it returns, as in `obs, _ = env.reset()`, "
    "and make the network's input from that."),
)
DESTROYED = Problem(
    kind="observation", level="fault", title="CAST TO WHOLE NUMBERS",
    message="{site} gives the network observations that have been cast to whole numbers. The "
    "environment showed {shown} different ones, and only {left} came through.",
    advice=Advice("16_observation_destroyed", "Keep them as `float32` all the way, in any buffer "
    "too. A cast to bytes suits only pixels."),
)
ALIASED = Problem(
    kind="observation", level="fault", title="OBSERVATIONS OVERWRITTEN",
    message="{site} trains on observations that changed after they were stored. In {count} of "
    "{total} rows it got the newest observation or an episode's last.{reuse}",
    advice=Advice("16_observation_destroyed", "Store a copy, as in `obs.copy()`. "
    "`torch.from_numpy` and `torch.as_tensor` make none."),
)
SAME_STATE = Problem(
    kind="observation", level="fault", title="NEXT STATE IS THE STATE",
    message="{site} computes the next state's value from the row's own observation. The two are "
    "the same in {count} of {total} rows, although the environment moved on.{reuse}",
    advice=Advice("16_observation_destroyed", "Store the step before `obs = next_obs`, with a copy "
    "of each, and bootstrap from `next_obs`."),
)
RESET_AS_NEXT = Problem(
    kind="observation", level="suspicion", title="NEXT STATE IS A NEW START",
    message="{site} computes the next state's value from the start of the next episode, in {count} "
    "rows that hit a time limit. The environment had already reset itself.",
    advice=Advice("14_terminal_mask", "For those rows use the last observation: "
    "`info[\"final_obs\"]`, or in Stable-Baselines3 `info[\"terminal_observation\"]`. With a "
    "single environment, store the step before `reset`."),
)
UNRELATED = Problem(
    kind="misaligned", level="suspicion", title="COLUMNS OUT OF LINE",
    message="{site} pairs observations with {what} that are not theirs, in {count} of {total} "
    "rows.",
    advice=Advice("15_shuffled_returns", "Store the action that was sent to the environment. "
    "Index, shuffle and reshape every column of a batch in the same way."),
)
# fmt: on


MIN_STEPS = 16
SEES = "the network acts on the newest observation"
NEXT = "targets use each row's own next observation"


def cast_to_whole_numbers(run: Analysis) -> Iterator[Detection]:
    lines: dict[object, list[NetworkInput]] = defaultdict(list)
    acting = list(_acting_lines(run))
    acted_on = {line.batch.weight: distinct(line.rows)[0] for line in acting}
    # A line that only logs may well ask about a state of zeros.
    in_use = {line.batch.site for line in acting if line.decides or len(acting) == 1}
    in_use |= {
        row.batch.site for term in (*run.predictions, *run.scored) for row in term if row.batch
    }
    for batch in run.numbers.batches:
        if batch.site in in_use and not batch.is_index:
            lines[batch.site, batch.weight].append(batch)
    for batch, *others in lines.values():
        rows = np.vstack([one.rows[:64] for one in (batch, *others[:64])])
        width, history = rows.shape[1], run.history
        # A buffer can also spoil what the code made of an observation.
        originals = [acted_on[batch.weight]] if batch.weight in acted_on and batch.attached else []
        if width - history.width in (0, history.action.shape[1]):
            originals.append(history.observations[np.isfinite(history.observations).all(1)])
        for shown in originals:
            given = rows[:, : shown.shape[1]]
            if len(shown) >= MIN_STEPS and (found := _cast_of(shown, given)):
                left, states = found
                first = some(states != NONE, states)
                table = {
                    "observation": list(shown[states[first]]),
                    "network got": list(given[first]),
                }
                site, weights = (batch.cast_at or run.line_of(batch), frozenset([batch.weight]))
                yield run.found(DESTROYED, site, None, table, weights, shown=len(shown), left=left)
                return


def _cast_of(shown: Array, rows: Array) -> tuple[int, Array] | None:
    """How many observations a cast leaves apart, and for each row one that it may have been."""
    whole = np.trunc(shown)
    casts = [whole, whole % 256, np.round(shown), np.floor(shown)]
    if is_a_digest(shown):  # of an image, only a digest is known, and that of a black one is zero
        casts.append(0 * shown)
    for cast in casts:
        origin = {row.tobytes(): state for state, row in enumerate(cast + 0.0)}
        for scale in (1, 255) if len(origin) <= len(shown) / 2 else ():
            scaled = np.round(rows * scale, 3) + 0.0
            states = np.array([origin.get(row.tobytes(), NONE) for row in scaled])
            if mostly((states != NONE) & (cast[states] != shown[states]).any(1), MIN_STEPS):
                return len(origin), states
    return None


@dataclass
class _Acting:
    """What one line gave one network, just before each step."""

    batch: NetworkInput
    steps: Array
    rows: Array
    states: Array
    decides: bool  # an action was drawn from its result, or chosen by it


def _acting_lines(run: Analysis) -> Iterator[_Acting]:
    history, matcher = run.history, run.matcher
    lines: dict[object, dict[int, NetworkInput]] = defaultdict(dict)
    for call, batches in matcher.acting.items():
        for batch in batches:
            lines[batch.site, batch.weight][call] = batch
    sampled_from = {sample.batch for sample in run.numbers.samples}
    for by_call in lines.values():
        batches = list(by_call.values())
        yield _Acting(
            batches[0],
            np.concatenate([history.steps_of(call) for call in by_call]),
            np.vstack([batch.rows for batch in batches]),
            np.concatenate([matcher.states(batch) for batch in batches]),
            batches[0] in sampled_from
            or any(r.op.name.startswith("arg") for r in batches[0].outputs),
        )


def old_observation(run: Analysis) -> Iterator[Detection | PassedCheck]:
    history, lines = run.history, list(_acting_lines(run))

    def keeps_up(line: _Acting, among: Array) -> bool:
        return mostly((line.states == history.state[line.steps])[among[line.steps]])

    def found(problem: Problem, site: Site, line: _Acting, flags: Array, **more: str) -> Detection:
        shown = history.observations[history.state[line.steps[some(flags)]]]
        table = {"observation": list(shown), "network got": list(line.rows[some(flags)])}
        weights = frozenset([line.batch.weight])
        return run.found(problem, site, None, table, weights, count=flags.sum(), **more)

    before, last = history.state[history.previous], history.next_state[history.previous]
    has_moved = (history.state != history.state[history.episode]) & ~history.only_resets
    is_new = history.is_first & (history.previous != NONE) & (history.state != last)
    # Beside a line that keeps up, another may follow one state's value on purpose.
    is_fresh = any(keeps_up(line, has_moved) for line in lines)
    sees_starts = any(keeps_up(line, is_new) for line in lines)
    for line in sorted(lines, key=lambda line: not line.decides):
        steps, site = line.steps, run.line_of(line.batch)
        repeats = _repeats(line.rows, history.episode[steps], history.state[steps])
        has_changed = (has_moved & (history.state != before))[steps]
        if len(repeats) >= MIN_STEPS and repeats.all() and _is_an_observation(line):
            if line.decides or not is_fresh:
                which = "the same input as at the episode's start"
                yield found(NEVER_ADVANCED, site, line, has_moved[steps], which=which)
                return
        elif not is_fresh and mostly((line.states == before[steps])[has_changed], MIN_STEPS):
            yield found(NEVER_ADVANCED, site, line, has_changed, which="the one before it")
            return
        elif not sees_starts and mostly((line.states == last[steps])[is_new[steps]], 3):
            site = history.call(steps[is_new[steps]][-1]).reset_at or site
            if line.decides or len(lines) == 1:
                yield found(RESET_IGNORED, site, line, is_new[steps])
                return
    if is_fresh:
        yield PassedCheck(SEES)


def _repeats(rows: Array, episodes: Array, states: Array) -> Array:
    """Where an observation differs from its episode's first: whether its row is the same."""
    _, firsts, places = np.unique(episodes, return_index=True, return_inverse=True)
    first = firsts[places]
    return (rows == rows[first]).all(1)[states != states[first]]


def _is_an_observation(line: _Acting) -> bool:
    """Return True if the inputs look like raw observations, not tile codes or constants."""
    has_fractions = len(distinct(line.rows)[0]) > 1 and mostly((line.rows % 1 != 0).any(1))
    return has_fractions or mostly(line.states != NONE)


def last_observation_as_first(run: Analysis) -> Iterator[Detection]:
    """While it explores, an agent may never ask the network, but its batches show the same."""
    history = run.history
    starts = np.flatnonzero(history.is_first & (history.previous != NONE))
    finals = history.next_state[history.previous[starts]]
    is_telling = (
        (finals != NONE)
        & (history.visits[finals] == 0)
        & (history.visits[history.state[starts]] == 1)
    )
    starts, finals = starts[is_telling], finals[is_telling]
    for term in (*run.critics, *run.policies):
        states = np.array([row.state for row in term])
        is_final, has_start = np.isin(states, finals), np.isin(history.state[starts], states)
        in_the_middle = np.isin(states, history.state[~history.is_first]).mean() > 0.5
        site = history.call(starts[-1]).reset_at if len(starts) else None
        if site and len(set(states[is_final])) >= 3 and not has_start.any() and in_the_middle:
            first = some(np.isin(finals, states))
            table = {
                "episode began at": list(history.observations[history.state[starts[first]]]),
                "its row holds": list(history.observations[finals[first]]),
            }
            yield run.found(
                RESET_IGNORED, site, term[0], table, count=np.isin(finals, states).sum()
            )


def overwritten_after_storing(run: Analysis) -> Iterator[Detection]:
    history = run.history
    is_last = np.zeros(len(history.observations), bool)
    is_last[history.next_state[(history.successor == NONE) & (history.next_state != NONE)]] = True
    for term in (*run.critics, *run.policies):
        rows = [
            row
            for row in term
            if row.batch
            and row.state != NONE
            and len(row.batch.rows) > 4 * len(history.calls[0].table)
        ]
        if len(rows) < MIN_STEPS:
            continue
        newest = {}
        for captured in {row.captured for row in rows}:
            call = history.call_of[
                max(0, int(np.searchsorted(history.serial, captured.serial)) - 1)
            ]
            steps = history.steps_of(call)
            newest[captured] = {
                *history.state[steps].tolist(),
                *history.next_state[steps].tolist(),
                *history.state[history.following[steps]].tolist(),
            }
        is_late = np.array(
            [is_last[row.state] or row.state in newest[row.captured] for row in rows]
        )
        # In a small world, most states have been the last of some episode.
        usual = np.mean(is_last[history.state]) + np.mean(
            [np.isin(history.state, list(s)).mean() for s in list(newest.values())[:16]]
        )
        if is_late.mean() > 0.95 and usual < 0.7 and (batch := rows[0].batch):
            alike = [row for row in rows if row.state == rows[0].state]
            table = {
                "row": [row.index for row in alike],
                "network got": [row.batch.rows[row.index] for row in alike if row.batch],
            }
            site = run.source.store_after(history.calls[0].site) or run.line_of(batch)
            yield run.found(
                ALIASED,
                site,
                rows[0],
                table,
                count=is_late.sum(),
                total=len(rows),
                reuse=_reuse(run),
            )
            return


def _reuse(run: Analysis) -> str:
    calls = run.history.calls
    reuses = mostly(np.array([call.reuses_array for call in calls]))
    return (
        f" The environment at {calls[0].site} returns the same array each time." if reuses else ""
    )


def wrong_next_observation(run: Analysis) -> Iterator[Detection | PassedCheck]:
    history = run.history
    for found in run.bellmans:
        term, used = found.term, found.bootstrap.states
        own = np.array([row.state for row in term])
        is_known = (used != NONE) & (own != NONE) & found.goes_on
        is_odd = is_known & ~found.leads_there
        real = np.nan_to_num(history.agreed(history.next_state, found.steps), nan=NONE).astype(int)

        def table_of(flags: Array) -> dict[str, list]:
            first = some(flags & (real != NONE), own)  # noqa: B023
            columns = {"observation": own, "led to": real, "target used": used}  # noqa: B023
            return {
                name: list(history.observations[states[first]]) for name, states in columns.items()
            }

        site, is_same = run.line_of(found.bootstrap.batch), own == used
        counts = {"count": (is_odd & is_same).sum(), "total": is_known.sum()}
        steps = np.array([row.step for row in term])
        is_cut = is_known & (steps != NONE) & history.truncated[steps]
        is_restart = is_cut & is_odd & (used == history.state[history.following[steps]])
        if mostly(is_same[is_known], MIN_STEPS) and is_odd.sum() > is_known.sum() / 4:
            yield run.found(
                SAME_STATE, site, term[0], table_of(is_odd), reuse=_reuse(run), **counts
            )
        elif mostly(is_restart[is_cut]):
            site = run.source.store_after(history.calls[0].site) or site
            yield run.found(
                RESET_AS_NEXT, site, term[0], table_of(is_restart), count=is_restart.sum()
            )
        elif mostly(found.leads_there[is_known], MIN_STEPS):
            yield PassedCheck(NEXT)
        else:
            sure = np.flatnonzero(is_known & (steps != NONE) & (history.visits[own] == 1))[:512]
            is_foreign = np.array([not comes_later(history, steps[i], used[i]) for i in sure])
            if is_foreign.sum() >= max(MIN_STEPS, len(sure) / 2):
                what = "next observations"
                yield run.found(
                    UNRELATED,
                    site,
                    term[0],
                    table_of(is_odd),
                    what=what,
                    count=is_foreign.sum(),
                    total=len(sure),
                )
