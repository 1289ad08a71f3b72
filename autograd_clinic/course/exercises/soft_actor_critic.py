"""The exercises on SAC."""

import torch
from torch.distributions import Normal

from autograd_clinic.course.exercises.cases import descend, sgd, transitions
from autograd_clinic.course.exercises.checking import Exercise
from helpers.envs import Batch
from helpers.models import GaussianActor, TwinCritic
from helpers.training.runs import Agent


def _actor_case() -> tuple[Agent, Batch]:
    actor = GaussianActor(3, 8, 1)
    agent = Agent(actor=actor, critic=TwinCritic(4, 8), actor_optimizer=sgd(actor))
    return agent, transitions(3, 1)


def _actor(agent: Agent, batch: Batch, variant: str) -> None:
    policy = Normal(*agent.actor(batch.obs))
    raw = policy.rsample().detach() if "action" in variant else policy.rsample()
    log_prob = (policy.log_prob(raw) - (1 - raw.tanh().square() + 1e-6).log()).sum(-1)
    q = agent.critic(batch.obs, raw.tanh()).amin(0)
    q = q.detach() if "value" in variant else q
    descend(agent.actor_optimizer, (0.02 * log_prob - q).mean())


_ACTION = "The action is detached, so no gradient comes back through the critic."
ACTOR = Exercise(
    _actor_case,
    _actor,
    {
        "action": _ACTION,
        "action, value": _ACTION + " There is a second cut too.",
        "value": "The critic's value is detached, so the actor never hears of any reward.",
    },
)


def _temperature_case() -> tuple[Agent, Batch]:
    log_alpha = torch.tensor(0.5, requires_grad=True)  # above the limit, so that the limit shows
    optimizer = torch.optim.SGD([log_alpha], lr=0.1)
    return Agent(log_alpha=log_alpha, alpha_optimizer=optimizer), transitions(3, 1)


def _temperature(agent: Agent, batch: Batch, variant: str) -> None:
    descend(agent.alpha_optimizer, agent.log_alpha * (1 - batch.log_prob.mean()))
    if variant != "no limit":
        agent.log_alpha.data.clamp_(max=0)


TEMPERATURE = Exercise(
    _temperature_case,
    _temperature,
    {"no limit": "The temperature learns, but nothing keeps it at or below 1 any more."},
    {"leaf Variable": "A leaf is used in an in-place operation. Clamp it under `torch.no_grad()`."},
)
