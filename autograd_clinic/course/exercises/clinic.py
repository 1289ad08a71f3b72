"""The broken agents ("patients") of lesson 13: a check, a set-up and a healthy update for each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.distributions import Normal
from torch.nn.functional import mse_loss

from autograd_clinic.course.exercises import cases, language_models, training_setups
from autograd_clinic.course.exercises.cases import (
    agent_of,
    clipped_surrogate,
    gather_actions,
    sgd,
    take_step,
)
from autograd_clinic.course.exercises.checking import Exercise, Failures, LearnerFunction
from autograd_clinic.course.exercises.data import rollout_case
from autograd_clinic.course.exercises.language_models import log_probs
from autograd_clinic.course.exercises.policy_gradient import A2C, is_a2c, is_ppo
from autograd_clinic.course.exercises.soft_actor_critic import climbs_the_critic
from autograd_clinic.course.exercises.tracing import Trace
from autograd_clinic.course.exercises.value_based import is_dqn, td_target
from helpers.envs import Batch, Pendulum
from helpers.models import GaussianActor, TwinCritic
from helpers.training.rollout import lambda_returns
from helpers.training.runs import Agent, Case, Update

HALF_PRECISION = 0.03  # a relative error that bfloat16 stays under


def _a2c(agent: Agent, batch: Batch) -> None:
    log_prob = gather_actions(agent.actor(batch.obs).log_softmax(1), batch.action)
    error = batch.returns - agent.critic(batch.obs)[:, 0]
    take_step(agent.optimizer, (error.square() - log_prob * error.detach()).mean())


def _dqn(agent: Agent, batch: Batch) -> None:
    target = td_target(batch, agent.target(batch.next_obs).amax(1))
    q = gather_actions(agent.online(batch.obs), batch.action)
    take_step(agent.optimizer, mse_loss(q, target))


def _ppo(agent: Agent, batch: Batch) -> None:
    for _ in range(3):
        log_prob = gather_actions(agent.actor(batch.obs).log_softmax(1), batch.action)
        ratio = (log_prob - batch.log_prob).exp()
        take_step(agent.optimizer, clipped_surrogate(ratio, batch.advantage))


def _sac(agent: Agent, batch: Batch) -> None:
    policy = Normal(*agent.actor(batch.obs))
    action = policy.rsample()
    q = agent.critic(batch.obs, action).amin(0)
    take_step(agent.optimizer, (0.1 * policy.log_prob(action)[:, 0] - q).mean())


def _with_returns(agent: Agent, rollout: Batch) -> Batch:
    returns = lambda_returns(rollout, agent.critic, 0.99, 1.0)
    return Batch(**vars(rollout), returns=returns).flatten()


def _epochs_of_grpo(agent: Agent, batch: Batch) -> None:
    old = log_probs(agent.model, batch.tokens).detach()
    for _ in range(2):
        ratio = (log_probs(agent.model, batch.tokens) - old).exp()
        take_step(agent.optimizer, clipped_surrogate(ratio, batch.advantage))


def _grpo_with_a_penalty(agent: Agent, batch: Batch) -> None:
    log_prob = log_probs(agent.model, batch.tokens)
    kl = (log_probs(agent.reference, batch.tokens) - log_prob).square() / 2
    take_step(agent.optimizer, (agent.beta * kl - log_prob * batch.advantage).mean())


def _ppo_case() -> tuple[Agent, Batch]:
    full, batch = cases.actor_critic()
    batch.log_prob = cases.log_prob_of(full.actor, batch)
    batch.advantage = cases.standardised(cases.advantage_of(full, batch))
    return agent_of(actor=full.actor, optimizer=sgd(full.actor)), batch


def _sac_case() -> tuple[Agent, Batch]:
    actor = GaussianActor(3, 8, 1)
    agent = agent_of(actor=actor, critic=TwinCritic(4, 8), optimizer=sgd(actor))
    return agent, cases.transitions(Pendulum)


def _loop_case() -> tuple[Agent, list[Batch]]:
    agent, batch = cases.actor_critic()
    return agent, [batch] * 8


def _is_a2c_on_a_rollout(update: Update, case: Case) -> Failures:
    trace = Trace(update, case)
    trace.batch = _with_returns(trace.agent, trace.batch)
    yield from is_a2c(trace)


def _is_a_loop_of_a2c(loop: LearnerFunction, case: Case) -> Failures:
    def one_round() -> tuple[Agent, Batch]:
        agent, rounds = case()
        return agent, rounds[0]

    trace = Trace(lambda agent, batch: loop(agent, iter([batch])), one_round)
    yield from is_a2c(trace, HALF_PRECISION)
    agent, rounds = case()
    outputs: list[Any] = []
    agent.critic.register_forward_hook(lambda *call: outputs.append(call[-1].detach()))
    loop(agent, iter(rounds))
    if torch.equal(outputs[0], outputs[-1]):
        yield (
            "After eight steps on one batch, the critic's output in your loop has not changed. "
            "Look at what stays the same from one round to the next."
        )


class PatientSpec(NamedTuple):
    exercise: Exercise
    setup: Callable[[int], training_setups.TrainingSetup]
    healthy: Callable[..., object]
    has_the_loop: bool = False  # the patient takes all the batches, and not one


_A2C = PatientSpec(A2C, training_setups.actor_critic, _a2c)
_DQN = PatientSpec(Exercise(cases.online_and_target, is_dqn), training_setups.dqn, _dqn)
_SAC = Exercise(_sac_case, partial(climbs_the_critic, is_squashed=False))
_GRPO = Exercise(language_models.model_case, language_models.is_clipped_grpo)
PATIENT_SPECS = {
    "13A": _A2C,
    "13B": _DQN,
    "13C": _A2C,
    "13D": _DQN,
    "13E": PatientSpec(Exercise(_ppo_case, is_ppo), training_setups.ppo, _ppo),
    "13F": PatientSpec(_SAC, training_setups.sac, _sac),
    "13G": PatientSpec(
        Exercise(rollout_case, _is_a2c_on_a_rollout),
        training_setups.rollouts,
        lambda agent, rollout: _a2c(agent, _with_returns(agent, rollout)),
    ),
    "13H": PatientSpec(_GRPO, training_setups.adapters, _epochs_of_grpo),
    "13I": PatientSpec(Exercise(_loop_case, _is_a_loop_of_a2c), _A2C.setup, _a2c, True),
    "13J": PatientSpec(
        language_models.PENALTY, training_setups.with_a_reference, _grpo_with_a_penalty
    ),
}
EXERCISES = {name: replace(spec.exercise, is_folded=True) for name, spec in PATIENT_SPECS.items()}
