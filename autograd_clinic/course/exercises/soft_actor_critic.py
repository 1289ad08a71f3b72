"""The exercises on SAC."""

from functools import partial
from typing import Any

import torch
from torch.distributions import Normal

from autograd_clinic.course.exercises.cases import ROWS, agent_of, sgd, transitions
from autograd_clinic.course.exercises.checking import Exercise, Failures
from autograd_clinic.course.exercises.gradients import weights_of_terms
from autograd_clinic.course.exercises.tracing import Trace, learns
from helpers.envs import Batch, Pendulum
from helpers.models import GaussianActor, TwinCritic
from helpers.training.runs import Case, Update, flat

MAX_TEMPERATURE = 0.5  # of a repair; a larger one would keep the policy random


def _actor_case() -> tuple[Any, Batch]:
    actor, critic = GaussianActor(3, 8, 1), TwinCritic(4, 8)
    agent = agent_of(actor=actor, critic=critic)
    agent.actor_optimizer, agent.critic_optimizer = sgd(actor), sgd(critic)
    return agent, transitions(Pendulum)


def climbs_the_critic(update: Update, case: Case, is_squashed: bool) -> Failures:
    """The actor's gradient comes through its action: from the critic, and from the entropy."""

    def with_the_same_noise(agent: Any, batch: Batch) -> None:
        torch.default_generator.manual_seed(0)
        update(agent, batch)

    trace = Trace(with_the_same_noise, case)
    agent = trace.agent
    yield from learns(trace, "actor")
    if trace.steps["critic"]:
        yield "The actor's loss also trains `agent.critic`. Only the actor's optimizer should step."
    if not all(weight.requires_grad for weight in agent.critic.parameters()):
        yield "`agent.critic` stays frozen, so its own step would fail. Unfreeze it afterwards."
    calls = [call for call in trace.calls["critic"] if call.inputs[1].grad_fn]
    if not calls:
        yield (
            "No gradient reaches the actor through the critic. Print the `grad_fn` of the action "
            "that goes into the critic, and of the value that comes out."
        )
    # The noise is read back from the action, so it does not matter how the learner sampled it.
    obs, action = (tensor.detach() for tensor in calls[-1].inputs)
    policy = Normal(*agent.actor(obs))
    noise = ((action.atanh() if is_squashed else action) - policy.loc) / policy.scale
    raw = policy.loc + policy.scale * noise.detach()
    log_prob = policy.log_prob(raw) - is_squashed * (1 - raw.tanh().square() + 1e-6).log()
    values = agent.critic(obs, raw.tanh() if is_squashed else raw)
    gradient = partial(torch.autograd.grad, inputs=[*agent.actor.parameters()], retain_graph=True)
    terms = [flat([*gradient(term.mean())]) for term in (-values.amin(0), log_prob)]
    weights = weights_of_terms(trace.steps["actor"][-1].gradient, *terms, tolerance=1e-2)
    if not weights or weights[0] <= 0:
        yield (
            "The actor's gradient does not raise the smaller of the two Q-values through the "
            "action. Compare each term of the loss with its formula, and check what is attached."
        )
    if not 1e-3 < weights[1] / weights[0] < MAX_TEMPERATURE:
        yield "The entropy term is missing, too large or has the wrong sign. Look at `log_prob`."


ACTOR = Exercise(
    _actor_case, partial(climbs_the_critic, is_squashed=True), lessons_own="actor_step"
)


def _temperature_case() -> tuple[Any, Batch]:
    log_alpha, batch = torch.tensor(-0.5, requires_grad=True), transitions(Pendulum)
    batch.log_prob = Normal(0.0, 1.0).log_prob(batch.action).reshape(ROWS)
    return agent_of(log_alpha=log_alpha, alpha_optimizer=torch.optim.SGD([log_alpha], 0.1)), batch


def _learns_within_its_limit(update: Update, case: Case) -> Failures:
    agent, batch = case()
    # The entropy is above its target at first, and then far below it.
    for number, log_prob in enumerate([batch.log_prob] * 3 + [torch.full((ROWS,), 3.0)] * 60):
        before, batch.log_prob = agent.log_alpha.item(), log_prob.clone()
        update(agent, batch)
        if (after := agent.log_alpha.item()) > 0:
            yield "The temperature rises above 1. Look at what the limit changes, and when."
        if not (after < before if number < 3 else after > before or after == 0):
            held = agent.alpha_optimizer.param_groups[0]["params"][0] is agent.log_alpha
            look = "Check the loss's sign, and `zero_grad()`."
            look = look if held else "Test with `is` whether the optimizer holds it."
            way = "fall" if number < 3 else "rise"
            yield f"In update {number + 1}, `agent.log_alpha` should {way}, and does not. {look}"


TEMPERATURE = Exercise(
    _temperature_case,
    _learns_within_its_limit,
    "The temperature keeps learning, and stays at or below 1.",
)
