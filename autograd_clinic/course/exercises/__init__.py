"""The checks for "Your turn"."""

from collections.abc import Callable

from autograd_clinic.course.exercises import clinic, policy_gradient, soft_actor_critic, value_based
from autograd_clinic.course.exercises.checking import Exercise, Verdict, seeded
from helpers.envs import Batch
from helpers.training.runs import Agent

__all__ = ["case", "check"]

_EXERCISES = {
    "01": policy_gradient.A2C,
    "02": value_based.TD,
    "03": value_based.DOUBLE_DQN,
    "04": value_based.RECURRENT,
    "05": policy_gradient.SHARED_ENCODER,
    "06": policy_gradient.A2C,
    "07": policy_gradient.A2C,
    "08": value_based.SOFT_UPDATE,
    "09": policy_gradient.EPOCHS,
    "10": policy_gradient.ENTROPY,
    "11": soft_actor_critic.ACTOR,
    "12": soft_actor_critic.TEMPERATURE,
    **clinic.PATIENTS,
}


def check(exercise: str, update: Callable[[Agent, Batch], object]) -> Verdict:
    """Run `update` on a small agent, and name its mistake. A broken update does not raise."""
    return _find(exercise).check(update)


def case(exercise: str) -> tuple[Agent, Batch]:
    """A fresh copy of the agent and the batch that `check` uses. It seeds torch."""
    return seeded(_find(exercise).case)


def _find(name: str) -> Exercise:
    if name not in _EXERCISES:
        raise ValueError(f"there is no exercise {name!r}; there are {', '.join(_EXERCISES)}")
    return _EXERCISES[name]
