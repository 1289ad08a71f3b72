"""Environment to batch, at the ends of episodes: each is reset, and only real steps are stored."""

import numpy as np

from .. import lines
from ..findings import Advice, Problem
from ..kinds import Rank
from .analysis import MIN_EVENTS, MIN_ROWS, SIGMAS, Analysis, Outcomes, Passed
from .fitting import mostly
from .history import NONE
from .observations import RESET_IGNORED

# fmt: off
NO_RESET = Problem(
    kind="episode-end", level="fault", title="NO RESET",
    message="{step} goes on stepping an episode that is over. {count} of {total} steps came after "
    "its end, with no `reset` in between.",
)
RESET = Advice("14_terminal_mask", "Call `obs, _ = env.reset()` whenever `terminated or "
    "truncated`.")
USE_TRUNCATED = Advice("26_old_gym", "The time limit sets `truncated`, the fourth of the five "
    "values of `step`. Call `obs, _ = env.reset()` whenever `terminated or truncated`.")
ALWAYS_RESET = Problem(
    kind="episode-end", level="suspicion", title="RESET TOO OFTEN",
    message="{reset} begins a new episode before {count} of {total} steps, although the episode "
    "was not over. So the agent never gets past its first step.",
    advice=Advice("14_terminal_mask", "Call `env.reset()` only if `terminated or truncated`."),
)
ENDS_NOT_STORED = Problem(
    kind="episode-end", level="fault", title="LAST STEPS NEVER TRAINED ON",
    message="{count} episodes terminated, so about {due} rows should have been the last step of an "
    "episode. None was, so the agent never learns that an episode can end.",
    advice=Advice("03_dqn_target_attached", "Store each step before you check whether the episode "
    "is over."),
)
RESET_STEPS_STORED = Problem(
    kind="episode-end", level="suspicion", title="RESET STEPS TRAINED ON",
    message="{count} rows are not real steps. After an episode's end, this vector environment "
    "spends the next `step` on a reset: it ignores the action, and jumps to a new start.",
    advice=Advice("14_terminal_mask", "Remember `terminated | truncated` of each environment, and "
    "leave its next step out of the buffer or the loss."), rank=Rank.MINOR,
)
# fmt: on


def ends_are_reset(run: Analysis) -> Outcomes:
    history = run.history
    was_reset = history.episode[history.previous[history.is_first & (history.previous != NONE)]]
    is_last_episode = ~np.isin(history.episode, was_reset)
    is_only_episode = ~np.isin(history.stream, history.stream[~is_last_episode])
    # Past a mere time limit the task goes on, so a reset that only comes late does no harm.
    terminations = history.episode[history.terminated & ~history.after_end]
    # An environment that starts again by itself stops saying that it is over.
    is_dead = history.after_end & history.ended
    is_dead &= np.isin(history.episode, terminations) | is_only_episode
    steps = [row.steps for term in run.matched for row in term]
    is_for_good = not steps and (is_dead & is_last_episode).sum() > len(history) / 2
    count = is_dead.sum() if is_for_good else (history.agreed(is_dead, steps) == 1).sum()
    if min(count, is_dead.sum()) >= MIN_ROWS / 2:
        step = history.call(int(is_dead.argmax())).site
        # If episodes are reset, but late, the test for their end is at fault.
        site = (len(was_reset) and lines.test_of_the_end(run.source, step)) or step
        details = {"step": step, "count": is_dead.sum(), "total": len(history)}
        advice = RESET if len(terminations) else USE_TRUNCATED
        yield run.found(NO_RESET, site, advice=advice, **details)
    elif mostly(history.is_first & ~history.ended, MIN_ROWS) and run.matched and run.is_continuous:
        reset = history.calls[-1].reset_at or run.step_line
        site = lines.test_of_the_end(run.source, run.step_line) or reset
        count = history.is_first.sum()
        yield run.found(ALWAYS_RESET, site, count=count, total=len(history), reset=reset)
    elif history.ended.any() and not is_dead.any():
        yield Passed("every episode that ends is reset", is_main=False)


def rows_begin_at_steps(run: Analysis) -> Outcomes:
    """No action is taken from an episode's last observation, so no row can begin there."""
    history = run.history
    starts = np.flatnonzero(history.is_first & (history.previous != NONE))
    finals = history.next_state[history.previous[starts]]
    finals = finals[(finals != NONE) & (history.visits[finals] == 0)]
    for term in run.matched:
        states = term.column("state")
        count = np.isin(finals, states).sum()
        is_ignored = count >= MIN_EVENTS and not np.isin(history.state[starts], states).any()
        if is_ignored and (site := history.call(starts[-1]).reset_at):
            yield run.found(RESET_IGNORED, site, term, count=count)


def last_steps_arrive(run: Analysis) -> Outcomes:
    history = run.history
    for found in run.bellmans:
        if not mostly(found.leads_there[found.goes_on]):
            continue  # an n-step target holds its last steps without beginning at them
        is_matched = np.array([bool(steps) for steps in found.steps])
        if (is_matched & (history.agreed(history.terminated, found.steps) != 0)).any():
            yield Passed("the last steps of episodes are trained on", is_main=False)
            continue
        # A step that ends an episode should be sampled as often as the step that led to it.
        is_end = history.terminated & (history.serial < found.term[-1].captured.serial)
        ends = np.bincount(history.state[is_end], minlength=len(history.visits))
        reached = found.bootstrap.states[found.goes_on & found.leads_there]
        due = np.bincount(reached, minlength=len(ends)) * ends / history.visits.clip(1)
        if due.sum() >= SIGMAS**2 and is_end[due[history.state] > 0].sum() >= MIN_EVENTS:
            site = run.store_line(run.step_line)
            details = {"due": round(due.sum()), "count": is_end.sum()}
            yield run.found(ENDS_NOT_STORED, site, found.term, **details)


def reset_steps_stay_out(run: Analysis) -> Outcomes:
    history = run.history
    for term in run.matched:
        is_fake = history.agreed(history.only_resets, term.candidates) == 1
        if len({term[place].steps for place in np.flatnonzero(is_fake)}) >= 2:
            site = run.store_line(run.step_line)
            yield run.found(RESET_STEPS_STORED, site, term, count=is_fake.sum())
            return
