"""The clinic's patients. Their checks name no mistake, because finding it is the exercise."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor
from torch.distributions import Normal

from autograd_clinic.course.exercises import language_models, wards
from autograd_clinic.course.exercises.cases import (
    Patient,
    actor_critic,
    as_just_played,
    clipped_surrogate,
    online_and_target,
    picked,
    sgd,
    transitions,
)
from autograd_clinic.course.exercises.checking import LOSSES, PLAIN, Exercise, Style
from autograd_clinic.course.exercises.data import rollout_case
from autograd_clinic.course.exercises.outcome import seeded
from autograd_clinic.course.exercises.own_checks import Check, OwnCheck
from autograd_clinic.course.exercises.policy_gradient import SCALINGS, a2c
from autograd_clinic.course.exercises.value_based import dqn
from helpers.envs import Batch, CartPole, Pendulum
from helpers.models import MLP, GaussianActor, TwinCritic
from helpers.training.rollout import lambda_returns
from helpers.training.runs import Agent, flat, weights_by_part


def _ppo_case() -> tuple[Agent, Batch]:
    actor = MLP(4, 8, 2)
    agent = Patient(actor=actor, optimizer=sgd(actor, rate=0.5))  # far enough to be clipped
    as_just_played(agent, batch := transitions(CartPole))
    return agent, batch


def _ppo(agent: Agent, batch: Batch, style: Style) -> None:
    for _ in range(style.epochs):
        log_prob = picked(agent.actor(batch.obs).log_softmax(1), batch.action)
        ratio = (log_prob - batch.log_prob).exp()
        style.descend(agent.optimizer, actor=clipped_surrogate(ratio, batch.advantage))


def _sac_case() -> tuple[Agent, Batch]:
    actor, critic = GaussianActor(3, 8, 1), TwinCritic(4, 8)
    agent = Patient(actor=actor, critic=critic, optimizer=sgd(actor), critic_optimizer=sgd(critic))
    return agent, transitions(Pendulum)


def _sac(agent: Agent, batch: Batch, style: Style) -> None:
    policy = Normal(*agent.actor(batch.obs))
    action = policy.rsample()
    q = agent.critic(batch.obs, action).amin(0)
    style.descend(agent.optimizer, actor=(0.1 * policy.log_prob(action)[:, 0] - q).mean())


def _own_returns(agent: Agent, rollout: Batch, style: Style) -> None:
    rollout.returns = lambda_returns(rollout, agent.critic, 0.99, lam=1.0)
    a2c(agent, rollout.flatten(), style)


def _epochs_of_grpo(agent: Agent, batch: Batch, style: Style) -> None:
    old = None
    for _ in range(style.epochs):
        log_prob = language_models.log_probs(agent.model(batch.tokens), batch.tokens, style)
        old = log_prob.detach() if old is None else old
        loss = clipped_surrogate((log_prob - old).exp(), batch.advantage)
        style.descend(agent.optimizer, model=loss)


def _loop_case() -> tuple[Agent, list[Batch]]:
    agent, batch = actor_critic()
    return agent, [batch] * 8


def _loop(agent: Agent, rounds: Iterable[Batch]) -> None:
    for batch in rounds:
        a2c(agent, batch, PLAIN)


def _try_loop(loop: Check) -> Iterator[str]:
    """Half precision is allowed, so the weights need only end up near the right ones."""

    def changes(loop: Check) -> dict[str, Tensor]:
        agent, rounds = seeded(_loop_case)
        before = {part: flat(weights) for part, weights in weights_by_part(agent).items()}
        loop(agent, iter(rounds))
        return {part: flat(own) - before[part] for part, own in weights_by_part(agent).items()}

    theirs = changes(loop)
    wrong = [
        f"`agent.{part}`"
        for part, right in sorted(changes(_loop).items())
        if not (theirs[part] - right).norm() < 0.1 * right.norm()
    ]
    if wrong:
        yield f"Something is still wrong with {' and '.join(wrong)}."


class Admission(NamedTuple):
    check: Exercise | OwnCheck
    ward: Callable[[int], wards.Ward]
    healthy: Callable[..., object]
    has_the_loop: bool = False  # it takes all the batches, and not one


def _admit(ward: Callable[[int], wards.Ward], check: Exercise, epochs: int = 1) -> Admission:
    def healthy(agent: Agent, batch: Batch) -> None:
        check.reference(agent, batch, replace(PLAIN, epochs=epochs))

    return Admission(replace(check, names_mistakes=False), ward, healthy)


_A2C = _admit(wards.actor_critic, Exercise(actor_critic, a2c, (LOSSES, SCALINGS)))
_DQN = _admit(wards.dqn, Exercise(online_and_target, dqn, (LOSSES,)))
_LOOP = OwnCheck(
    _try_loop,
    _loop_case,
    "loop",
    "Your loop moves the weights as it should.",
    "Your loop runs, but does not do what is asked.",
)
ADMISSIONS = {
    "13A": _A2C,
    "13B": _DQN,
    "13C": _A2C,
    "13D": _DQN,
    "13E": _admit(wards.ppo, Exercise(_ppo_case, _ppo, refresh=as_just_played), epochs=3),
    "13F": _admit(wards.sac, Exercise(_sac_case, _sac)),
    "13G": _admit(wards.rollouts, Exercise(rollout_case, _own_returns, (LOSSES, SCALINGS))),
    "13H": _admit(wards.adapters, Exercise(language_models.model_case, _epochs_of_grpo), epochs=2),
    "13I": Admission(_LOOP, wards.actor_critic, _loop, has_the_loop=True),
    "13J": _admit(wards.with_a_reference, language_models.PENALTY),
}
