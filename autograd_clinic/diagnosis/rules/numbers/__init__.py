"""Rules for faults that leave the graph healthy. They check three things:

1. The loss learns from what the environment said.
2. The policy that learns is the policy that played.
3. A step changes what the network computes.

`history` tabulates the environment's steps, `rows` reads the losses, and `matching` joins the two
by content. `bellman`, `series` and `pairing` explain the rows' numbers, and `study` holds it all.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from autograd_clinic.diagnosis.rules.findings import Detection
from autograd_clinic.diagnosis.rules.numbers import (
    copies,
    credit,
    direction,
    episode_ends,
    observations,
    probabilities,
    returns,
    updates,
)
from autograd_clinic.diagnosis.rules.numbers.study import Held, Study
from autograd_clinic.diagnosis.rules.numbers.vitals import vital_signs
from autograd_clinic.diagnosis.rules.roles import Run

Rule = Callable[[Study], Iterable[Detection | Held]]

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
ON_THE_DRAWS: tuple[Rule, ...] = (
    probabilities.other_probability,
    probabilities.first_ratio_partly_off,
    copies.copy_draws,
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
class Checkup:
    found: list[Detection] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    vital_signs: dict[str, str] = field(default_factory=dict)


def check_numbers(run: Run, graph_is_healthy: bool) -> Checkup:
    study, checkup = Study(run), Checkup()

    def apply(rule: Rule) -> bool:
        before = len(checkup.found)
        try:
            for result in rule(study):
                if not isinstance(result, Held):
                    checkup.found.append(result)
                elif result.topic not in checkup.held:
                    checkup.held.append(result.topic)
        except Exception as error:
            checkup.failed.append(f"{rule.__name__} ({type(error).__name__})")
        return len(checkup.found) > before

    def sum_up(study: Study) -> list[Held]:
        checkup.vital_signs, checkup.unchecked = vital_signs(study), _unchecked(study, checkup)
        return []

    with np.errstate(all="ignore"):
        if study.numbers.env_steps and not any(map(apply, ON_THE_ROWS)):
            list(map(apply, ON_THE_ENVIRONMENT))
        list(map(apply, ON_ANY_CODE))
        if not checkup.found:
            any(map(apply, ON_THE_DRAWS))
        if graph_is_healthy and not checkup.found:  # otherwise it is only a result
            apply(updates.zero_gradients)
        apply(sum_up)
    return checkup


def _unchecked(study: Study, checkup: Checkup) -> list[str]:
    """What was left open, and why."""
    if not study.passes:
        return []
    gaps = []
    if not study.numbers.env_steps:
        gaps.append("the data, because no environment was seen")
    elif not (study.critics or study.policies):
        gaps.append(
            "the data, because the loss's rows could not be matched to the environment's steps"
        )
    elif not checkup.found:
        gaps += _open_questions(study, checkup.held)
    if study.scored and not study.pairs:
        gaps.append(
            "the probabilities, because no draw by PyTorch was found for the scored actions"
        )
    return gaps


def _open_questions(study: Study, held: list[str]) -> list[str]:
    gaps, history = [], study.history
    has_a_formula = study.bellmans or any(
        r and s.is_target for some in study.series for s, r in some
    )
    if study.critics and not has_a_formula:
        gaps.append("the targets, because they fit no formula that it knows")
    elif study.critics:
        for topic, flags, name in (
            (episode_ends.MASK, history.terminated, "terminations"),
            (episode_ends.LIMIT, history.truncated, "time limits"),
        ):
            if topic not in held:
                gaps.append(
                    f"{name}, because "
                    + (
                        "the targets did not show how they are handled"
                        if flags.any()
                        else "none was seen"
                    )
                )
    if study.policies and direction.SIGN not in held:
        gaps.append(
            "the sign of the policy's loss, because its weights fit no formula that it knows"
        )
    return gaps
