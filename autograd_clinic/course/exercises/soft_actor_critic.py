"""The exercises on SAC."""

import torch
from torch.distributions import Normal

from autograd_clinic.course.exercises.cases import ROWS, TinyAgent, sgd, transitions
from autograd_clinic.course.exercises.checking import Exercise, Variant
from helpers.envs import Batch, Pendulum
from helpers.models import GaussianActor, TwinCritic
from helpers.training.runs import Agent


def _actor_case() -> tuple[Agent, Batch]:
    actor = GaussianActor(3, 8, 1)
    agent = TinyAgent(actor=actor, critic=TwinCritic(4, 8), actor_optimizer=sgd(actor))
    return agent, transitions(Pendulum)


def _actor(agent: Agent, batch: Batch, variant: Variant) -> None:
    policy = Normal(*agent.actor(batch.obs))
    raw = policy.rsample().detach() if "action" in variant else policy.rsample()
    log_prob = (policy.log_prob(raw) - (1 - raw.tanh().square() + 1e-6).log()).sum(-1)
    q = agent.critic(batch.obs, raw.tanh()).amin(0)
    q = q.detach() if "value" in variant else q
    variant.optimizer_step(agent.actor_optimizer, actor=(0.02 * log_prob - q).mean())


ACTOR = Exercise(
    _actor_case,
    _actor,
    mistakes=(
        {"action": "The action is detached, so no gradient comes back through it."},
        {"value": "The critic's value is detached, so no reward has any effect on the actor."},
    ),
    trained_elsewhere="critic",
)


def _temperature_case() -> tuple[Agent, Batch]:
    log_alpha = torch.tensor(0.5, requires_grad=True)  # above the limit, so that the limit shows
    batch = transitions(Pendulum)
    batch.log_prob = Normal(0.0, 1.0).log_prob(batch.action).reshape(ROWS)
    return TinyAgent(log_alpha=log_alpha, alpha_optimizer=torch.optim.SGD([log_alpha], 0.1)), batch


def _temperature(agent: Agent, batch: Batch, variant: Variant) -> None:
    if "limit first" in variant:
        agent.log_alpha.data.clamp_(max=0)
    weight = agent.log_alpha.exp() if "alpha itself" in variant else agent.log_alpha
    variant.optimizer_step(agent.alpha_optimizer, log_alpha=weight * (1 - batch.log_prob.mean()))
    if "no limit" not in variant and "limit first" not in variant:
        agent.log_alpha.data.clamp_(max=0)


TEMPERATURE = Exercise(
    _temperature_case,
    _temperature,
    (("", "alpha itself"),),
    (
        {
            "no limit": "The temperature learns, but nothing keeps it at or below 1 any more.",
            "limit first": "Clamp after the step, which could otherwise take it above 1 again.",
        },
    ),
    {"leaf Variable": "A leaf is used in an in-place operation. Clamp it under `torch.no_grad()`."},
)
