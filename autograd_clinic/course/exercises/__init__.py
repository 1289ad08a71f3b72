"""The checks for "Your turn"."""

from collections.abc import Callable
from functools import cache

from autograd_clinic.course.catalogue import LESSONS
from autograd_clinic.course.exercises import (
    clinic,
    custom_checks,
    data,
    language_models,
    policy_gradient,
    soft_actor_critic,
    value_based,
)
from autograd_clinic.course.exercises.charts import chart
from autograd_clinic.course.exercises.checking import Exercise
from autograd_clinic.course.exercises.outcome import seeded
from autograd_clinic.course.exercises.value_based import mystery_loss
from autograd_clinic.course.exercises.verdict import Verdict
from autograd_clinic.course.loader import load_lesson
from autograd_clinic.diagnosis import notebooks_folder
from helpers.envs import Batch
from helpers.training.runs import Agent

__all__ = ["case", "chart", "check", "mystery_loss"]

_EXERCISES: dict[str, Exercise | custom_checks.CustomCheck] = {
    "01": policy_gradient.A2C,
    "02": value_based.TD,
    "03": value_based.DOUBLE_DQN,
    "04": value_based.RECURRENT,
    "05": policy_gradient.SHARED_ENCODER,
    "06": policy_gradient.BROADCAST,
    "07": policy_gradient.A2C,
    "07B": custom_checks.TRAINS,
    "08": value_based.SOFT_UPDATE,
    "09": policy_gradient.EPOCHS,
    "10": policy_gradient.ENTROPY,
    "11": soft_actor_critic.ACTOR,
    "12": soft_actor_critic.TEMPERATURE,
    "12B": custom_checks.STUCK,
    **{name: spec.check for name, spec in clinic.PATIENT_SPECS.items()},
    "14": data.ENDS,
    "15": data.RETURNS,
    "16": data.PLAY,
    "17": language_models.CHECKPOINT,
    "18": language_models.PENALTY,
    "19": language_models.SHIFT,
}
_checked_before: set[str] = set()


def check(exercise: str, update: Callable[..., object]) -> Verdict:
    """Try the learner's function on a small agent. A broken one does not raise.

    An exercise's first verdict is neutral, and later ones name the mistake.
    """
    verdict = _find(exercise).check(update, is_first=exercise not in _checked_before)
    _checked_before.add(exercise)
    return verdict


def case(exercise: str) -> tuple[Agent, Batch]:
    """Return a fresh copy of the agent and the batch that `check` uses. It seeds torch."""
    return seeded(_find(exercise).case)


@cache
def _find(name: str) -> Exercise | custom_checks.CustomCheck:
    """Return the exercise's check. By default, that compares with the lesson's own `update`."""
    if name in _EXERCISES:
        return _EXERCISES[name]
    files = {entry.number: entry.file_name for entry in LESSONS}
    if name not in files:
        raise ValueError(f"there is no exercise {name!r}; there are {', '.join(_EXERCISES)}")
    lesson = load_lesson(notebooks_folder() / files[name])
    return Exercise(lesson.tiny_case, lambda agent, batch, _: lesson.update(agent, batch))
