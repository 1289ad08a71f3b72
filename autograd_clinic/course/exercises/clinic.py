"""The clinic's patients. Their checks name no mistake, because finding it is the exercise."""

from functools import partial

from torch.distributions import Normal

from autograd_clinic.course.exercises.cases import (
    GAMMA,
    Patient,
    actor_critic,
    as_just_played,
    clipped_surrogate,
    online_and_target,
    picked,
    sgd,
    transitions,
)
from autograd_clinic.course.exercises.checking import LOSSES, Exercise, Style
from autograd_clinic.course.exercises.policy_gradient import SCALINGS, a2c
from helpers.envs import Batch, CartPole, Pendulum
from helpers.models import MLP, GaussianActor, TwinCritic
from helpers.training.runs import Agent


def _dqn(agent: Agent, batch: Batch, style: Style) -> None:
    then = agent.target(batch.next_obs).amax(1).detach() * ~batch.terminated
    error = picked(agent.online(batch.obs), batch.action) - batch.reward - GAMMA * then
    style.descend(agent.optimizer, online=style.regression(error))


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


_patient = partial(Exercise, is_in_the_clinic=True)
PATIENTS = {
    "13A": _patient(actor_critic, a2c, (LOSSES, SCALINGS)),
    "13B": _patient(online_and_target, _dqn, (LOSSES,)),
    "13C": _patient(actor_critic, a2c, (LOSSES, SCALINGS)),
    "13D": _patient(online_and_target, _dqn, (LOSSES,)),
    "13E": _patient(_ppo_case, _ppo, refresh=as_just_played),
    "13F": _patient(_sac_case, _sac),
}
