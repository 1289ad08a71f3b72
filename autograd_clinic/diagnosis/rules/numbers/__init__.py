"""Rules for faults that leave the graph healthy. They check three things:

1. The loss learns from what the environment said.
2. The policy that learns is the policy that played.
3. A step changes what the network computes.

`history` tabulates the environment's steps, `rows` reads the losses, and `matching` joins the two
by content. `bellman`, `series` and `pairing` explain the rows' numbers, and `analysis` caches all.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from ..findings import Detection
from ..roles import RecordedRun
from . import copies, credit, direction, episode_ends, observations, probabilities, returns, updates
from .analysis import Analysis, PassedCheck
from .vitals import vital_signs

Rule = Callable[[Analysis], Iterable[Detection | PassedCheck]]

# Each of these takes for granted what the ones before it check, so the first finding ends them.
ON_THE_ROWS: tuple[Rule, ...] = (
    observations.cast_to_whole_numbers,
    observations.old_observation,
    episode_ends.no_reset,
    observations.overwritten_after_storing,
    observations.wrong_next_observation,
    credit.wrong_action,
    observations.last_observation_as_first,
    credit.wrong_reward,
)
ON_THE_ENVIRONMENT: tuple[Rule, ...] = (
    episode_ends.masks,
    episode_ends.last_steps_not_stored,
    returns.reversed_in_time,
    returns.wrong_neighbours,
    returns.across_episodes,
    episode_ends.masks_in_returns,
    direction.policy_sign,
    direction.critic_pushed_down,
    direction.worst_action,
    copies.copy_gives_targets,
    copies.copy_acts,
    episode_ends.reset_steps_stored,
)
ON_THE_SAMPLES: tuple[Rule, ...] = (
    probabilities.other_probability,
    probabilities.first_ratio_partly_off,
    copies.copy_samples,
)
ON_ANY_CODE: tuple[Rule, ...] = (
    probabilities.ratio_of_itself,
    updates.autocast_round_the_loop,
    updates.clipped_while_scaled,
    updates.rounded_away,
    probabilities.log_ratio_as_penalty,
    returns.mean_for_an_expectation,
)


@dataclass
class RuleResults:
    found: list[Detection] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    vital_signs: dict[str, str] = field(default_factory=dict)


def check_numbers(recorded: RecordedRun, graph_is_healthy: bool) -> RuleResults:
    run, results = Analysis(recorded), RuleResults()

    def apply(rule: Rule) -> bool:
        before = len(results.found)
        try:
            for result in rule(run):
                if not isinstance(result, PassedCheck):
                    results.found.append(result)
                elif result.topic not in results.passed:
                    results.passed.append(result.topic)
        except Exception as error:
            results.failed.append(f"{rule.__name__} ({type(error).__name__})")
        return len(results.found) > before

    def sum_up(run: Analysis) -> list[PassedCheck]:
        results.vital_signs, results.unchecked = (vital_signs(run), _unchecked(run, results))
        return []

    with np.errstate(all="ignore"):
        if run.numbers.env_steps and not any(map(apply, ON_THE_ROWS)):
            list(map(apply, ON_THE_ENVIRONMENT))
        list(map(apply, ON_ANY_CODE))
        if not results.found:
            any(map(apply, ON_THE_SAMPLES))
        if graph_is_healthy and not results.found:  # otherwise it is only a result
            apply(updates.zero_gradients)
        apply(sum_up)
    return results


def _unchecked(run: Analysis, results: RuleResults) -> list[str]:
    """What was left open, and why."""
    if not run.passes:
        return []
    gaps = []
    if not run.numbers.env_steps:
        gaps.append("the data, because no environment was seen")
    elif not (run.critics or run.policies):
        gaps.append(
            "the data, because the loss's rows could not be matched to the environment's steps"
        )
    elif not results.found:
        gaps += _open_questions(run, results.passed)
    if run.scored and not run.pairs:
        gaps.append(
            "the probabilities, because no draw by PyTorch was found for the scored actions"
        )
    return gaps


def _open_questions(run: Analysis, passed: list[str]) -> list[str]:
    gaps, history = [], run.history
    has_a_formula = run.bellmans or any(r and s.is_target for some in run.series for s, r in some)
    if run.critics and not has_a_formula:
        gaps.append("the targets, because they fit no formula that it knows")
    elif run.critics:
        for topic, flags, name in (
            (episode_ends.MASK, history.terminated, "terminations"),
            (episode_ends.LIMIT, history.truncated, "time limits"),
        ):
            if topic not in passed:
                gaps.append(
                    f"{name}, because "
                    + (
                        "the targets did not show how they are handled"
                        if flags.any()
                        else "none was seen"
                    )
                )
    if run.policies and direction.SIGN not in passed:
        gaps.append(
            "the sign of the policy's loss, because its weights fit no formula that it knows"
        )
    return gaps
