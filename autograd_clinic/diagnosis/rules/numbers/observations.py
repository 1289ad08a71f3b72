"""observation: the network does not see what the environment showed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autograd_clinic.diagnosis.facts.graph import Array, Look
from autograd_clinic.diagnosis.facts.numbers import is_a_digest
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.rules.findings import Advice, Detection, Problem
from autograd_clinic.diagnosis.rules.numbers.bellman import comes_later
from autograd_clinic.diagnosis.rules.numbers.fitting import mostly
from autograd_clinic.diagnosis.rules.numbers.history import NONE, distinct
from autograd_clinic.diagnosis.rules.numbers.study import Held, Study, some

# fmt: off
NEVER_ADVANCED = Problem(
    "observation", "fault", "OLD OBSERVATION",
    "{site} gives the network an old observation. In {count} steps the environment showed a new "
    "one, and the network got {which}.",
    Advice("16_observation_destroyed", "After each `step`, make the network's input again from the "
           "observation that it returned."),
)
RESET_IGNORED = Problem(
    "observation", "fault", "NEW START IGNORED",
    "{site} begins a new episode, but its observation is not used. In {count} episodes, the first "
    "step was taken for the last observation of the episode before.",
    Advice("16_observation_destroyed", "Keep what it returns, as in `obs, _ = env.reset()`, and "
           "make the network's input from that."),
)
DESTROYED = Problem(
    "observation", "fault", "CAST TO WHOLE NUMBERS",
    "{site} gives the network observations that have been cast to whole numbers. The environment "
    "showed {shown} different ones, and only {left} came through.",
    Advice("16_observation_destroyed", "Keep them as `float32` all the way, in any buffer too. A "
           "cast to bytes suits only pixels."),
)
ALIASED = Problem(
    "observation", "fault", "OBSERVATIONS OVERWRITTEN",
    "{site} trains on observations that changed after they were stored. In {count} of {total} rows "
    "it got the newest observation or an episode's last.{reuse}",
    Advice("16_observation_destroyed", "Store a copy, as in `obs.copy()`. `torch.from_numpy` and "
           "`torch.as_tensor` make none."),
)
SAME_STATE = Problem(
    "observation", "fault", "NEXT STATE IS THE STATE",
    "{site} computes the next state's value from the row's own observation. The two are the same "
    "in {count} of {total} rows, although the environment moved on.{reuse}",
    Advice("16_observation_destroyed", "Store the step before `obs = next_obs`, with a copy of "
           "each, and bootstrap from `next_obs`."),
)
RESET_AS_NEXT = Problem(
    "observation", "suspicion", "NEXT STATE IS A NEW START",
    "{site} computes the next state's value from the start of the next episode, in {count} rows "
    "that hit a time limit. The environment had already reset itself.",
    Advice("14_terminal_mask", "For those rows use the last observation: `info[\"final_obs\"]`, or "
           "in Stable-Baselines3 `info[\"terminal_observation\"]`. With a single environment, "
           "store the step before `reset`."),
)
UNRELATED = Problem(
    "misaligned", "suspicion", "COLUMNS OUT OF LINE",
    "{site} pairs observations with {what} that are not theirs, in {count} of {total} rows.",
    Advice("15_shuffled_returns", "Store the action that was sent to the environment. Index, "
           "shuffle and reshape every column of a batch in the same way."),
)
# fmt: on


FEWEST_STEPS = 16
SEES = "the network acts on the newest observation"
NEXT = "targets use each row's own next observation"


def cast_to_whole_numbers(study: Study) -> Iterator[Detection]:
    lines: dict[object, list[Look]] = defaultdict(list)
    acting = list(_acting_lines(study))
    acted_on = {line.look.weight: distinct(line.rows)[0] for line in acting}
    # A line that only logs may well ask about a state of zeros.
    in_use = {line.look.site for line in acting if line.decides or len(acting) == 1}
    in_use |= {
        row.look.site for term in (*study.predictions, *study.scored) for row in term if row.look
    }
    for look in study.numbers.looks:
        if look.site in in_use and not look.is_index:
            lines[look.site, look.weight].append(look)
    for look, *others in lines.values():
        rows = np.vstack([one.rows[:64] for one in (look, *others[:64])])
        width, history = rows.shape[1], study.history
        # A buffer can also spoil what the code made of an observation.
        originals = [acted_on[look.weight]] if look.weight in acted_on and look.attached else []
        if width - history.width in (0, history.action.shape[1]):
            originals.append(history.observations[np.isfinite(history.observations).all(1)])
        for shown in originals:
            given = rows[:, : shown.shape[1]]
            if len(shown) >= FEWEST_STEPS and (found := _cast_of(shown, given)):
                left, states = found
                first = some(states != NONE, states)
                table = {
                    "observation": list(shown[states[first]]),
                    "network got": list(given[first]),
                }
                site, weights = look.cast_at or study.line_of(look), frozenset([look.weight])
                yield study.found(
                    DESTROYED, site, None, table, weights, shown=len(shown), left=left
                )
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
            if mostly((states != NONE) & (cast[states] != shown[states]).any(1), FEWEST_STEPS):
                return len(origin), states
    return None


@dataclass
class _Acting:
    """What one line gave one network, just before each step."""

    look: Look
    steps: Array
    rows: Array
    states: Array
    decides: bool  # an action was drawn from its result, or chosen by it


def _acting_lines(study: Study) -> Iterator[_Acting]:
    history, matcher = study.history, study.matcher
    lines: dict[object, dict[int, Look]] = defaultdict(dict)
    for call, looks in matcher.acting.items():
        for look in looks:
            lines[look.site, look.weight][call] = look
    drawn_from = {draw.look for draw in study.numbers.draws}
    for by_call in lines.values():
        looks = list(by_call.values())
        yield _Acting(
            looks[0],
            np.concatenate([history.steps_of(call) for call in by_call]),
            np.vstack([look.rows for look in looks]),
            np.concatenate([matcher.states(look) for look in looks]),
            looks[0] in drawn_from or any(r.op.name.startswith("arg") for r in looks[0].readings),
        )


def old_observation(study: Study) -> Iterator[Detection | Held]:
    history, lines = study.history, list(_acting_lines(study))

    def keeps_up(line: _Acting, among: Array) -> bool:
        return mostly((line.states == history.state[line.steps])[among[line.steps]])

    def found(problem: Problem, site: Site, line: _Acting, flags: Array, **more: str) -> Detection:
        shown = history.observations[history.state[line.steps[some(flags)]]]
        table = {"observation": list(shown), "network got": list(line.rows[some(flags)])}
        weights = frozenset([line.look.weight])
        return study.found(problem, site, None, table, weights, count=flags.sum(), **more)

    before, last = history.state[history.previous], history.next_state[history.previous]
    has_moved = (history.state != history.state[history.episode]) & ~history.only_resets
    is_new = history.is_first & (history.previous != NONE) & (history.state != last)
    # Beside a line that keeps up, another may follow one state's value on purpose.
    is_fresh = any(keeps_up(line, has_moved) for line in lines)
    sees_starts = any(keeps_up(line, is_new) for line in lines)
    for line in sorted(lines, key=lambda line: not line.decides):
        steps, site = line.steps, study.line_of(line.look)
        repeats = _repeats(line.rows, history.episode[steps], history.state[steps])
        has_changed = (has_moved & (history.state != before))[steps]
        if len(repeats) >= FEWEST_STEPS and repeats.all() and _is_an_observation(line):
            if line.decides or not is_fresh:
                which = "the same input as at the episode's start"
                yield found(NEVER_ADVANCED, site, line, has_moved[steps], which=which)
                return
        elif not is_fresh and mostly((line.states == before[steps])[has_changed], FEWEST_STEPS):
            yield found(NEVER_ADVANCED, site, line, has_changed, which="the one before it")
            return
        elif not sees_starts and mostly((line.states == last[steps])[is_new[steps]], 3):
            site = history.call(steps[is_new[steps]][-1]).reset_at or site
            if line.decides or len(lines) == 1:
                yield found(RESET_IGNORED, site, line, is_new[steps])
                return
    if is_fresh:
        yield Held(SEES)


def _repeats(rows: Array, episodes: Array, states: Array) -> Array:
    """Where an observation differs from its episode's first: whether its row is the same."""
    _, firsts, places = np.unique(episodes, return_index=True, return_inverse=True)
    first = firsts[places]
    return (rows == rows[first]).all(1)[states != states[first]]


def _is_an_observation(line: _Acting) -> bool:
    """And not a coarse code of one, or a constant."""
    has_fractions = len(distinct(line.rows)[0]) > 1 and mostly((line.rows % 1 != 0).any(1))
    return has_fractions or mostly(line.states != NONE)


def last_observation_as_first(study: Study) -> Iterator[Detection]:
    """While it explores, an agent may never ask the network, but its batches show the same."""
    history = study.history
    starts = np.flatnonzero(history.is_first & (history.previous != NONE))
    finals = history.next_state[history.previous[starts]]
    is_telling = (
        (finals != NONE)
        & (history.visits[finals] == 0)
        & (history.visits[history.state[starts]] == 1)
    )
    starts, finals = starts[is_telling], finals[is_telling]
    for term in (*study.critics, *study.policies):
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
            yield study.found(
                RESET_IGNORED, site, term[0], table, count=np.isin(finals, states).sum()
            )


def overwritten_after_storing(study: Study) -> Iterator[Detection]:
    history = study.history
    is_last = np.zeros(len(history.observations), bool)
    is_last[history.next_state[(history.successor == NONE) & (history.next_state != NONE)]] = True
    for term in (*study.critics, *study.policies):
        rows = [
            row
            for row in term
            if row.look
            and row.state != NONE
            and len(row.look.rows) > 4 * len(history.calls[0].table)
        ]
        if len(rows) < FEWEST_STEPS:
            continue
        newest = {}
        for during in {row.during for row in rows}:
            call = history.call_of[max(0, int(np.searchsorted(history.serial, during.serial)) - 1)]
            steps = history.steps_of(call)
            newest[during] = {
                *history.state[steps].tolist(),
                *history.next_state[steps].tolist(),
                *history.state[history.following[steps]].tolist(),
            }
        is_late = np.array([is_last[row.state] or row.state in newest[row.during] for row in rows])
        # In a small world, most states have been the last of some episode.
        usual = np.mean(is_last[history.state]) + np.mean(
            [np.isin(history.state, list(s)).mean() for s in list(newest.values())[:16]]
        )
        if is_late.mean() > 0.95 and usual < 0.7 and (look := rows[0].look):
            alike = [row for row in rows if row.state == rows[0].state]
            table = {
                "row": [row.index for row in alike],
                "network got": [row.look.rows[row.index] for row in alike if row.look],
            }
            site = study.source.store_after(history.calls[0].site) or study.line_of(look)
            yield study.found(
                ALIASED,
                site,
                rows[0],
                table,
                count=is_late.sum(),
                total=len(rows),
                reuse=_reuse(study),
            )
            return


def _reuse(study: Study) -> str:
    calls = study.history.calls
    reuses = mostly(np.array([call.reuses_array for call in calls]))
    return (
        f" The environment at {calls[0].site} returns the same array each time." if reuses else ""
    )


def wrong_next_observation(study: Study) -> Iterator[Detection | Held]:
    history = study.history
    for found in study.bellmans:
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

        site, is_same = study.line_of(found.bootstrap.look), own == used
        counts = {"count": (is_odd & is_same).sum(), "total": is_known.sum()}
        steps = np.array([row.step for row in term])
        is_cut = is_known & (steps != NONE) & history.truncated[steps]
        is_restart = is_cut & is_odd & (used == history.state[history.following[steps]])
        if mostly(is_same[is_known], FEWEST_STEPS) and is_odd.sum() > is_known.sum() / 4:
            yield study.found(
                SAME_STATE, site, term[0], table_of(is_odd), reuse=_reuse(study), **counts
            )
        elif mostly(is_restart[is_cut]):
            site = study.source.store_after(history.calls[0].site) or site
            yield study.found(
                RESET_AS_NEXT, site, term[0], table_of(is_restart), count=is_restart.sum()
            )
        elif mostly(found.leads_there[is_known], FEWEST_STEPS):
            yield Held(NEXT)
        else:
            sure = np.flatnonzero(is_known & (steps != NONE) & (history.visits[own] == 1))[:512]
            is_foreign = np.array([not comes_later(history, steps[i], used[i]) for i in sure])
            if is_foreign.sum() >= max(FEWEST_STEPS, len(sure) / 2):
                what = "next observations"
                yield study.found(
                    UNRELATED,
                    site,
                    term[0],
                    table_of(is_odd),
                    what=what,
                    count=is_foreign.sum(),
                    total=len(sure),
                )
