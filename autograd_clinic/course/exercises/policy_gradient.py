"""The exercises on A2C and PPO."""

import torch
from torch import Tensor

from autograd_clinic.course.exercises.cases import (
    ROWS,
    actor_critic,
    clipped_surrogate,
    descend,
    picked,
    sgd,
    standardised,
    transitions,
)
from autograd_clinic.course.exercises.checking import Exercise
from helpers.envs import Assignment, Batch
from helpers.models import MLP, EncoderCritic, TransformerActor
from helpers.training.runs import Agent

ATTACHED = "The advantage is attached, so the policy loss also trains the critic. Detach it."


def _a2c(agent: Agent, batch: Batch, variant: str) -> None:
    logits, value = agent.actor(batch.obs), agent.critic(batch.obs)[:, 0]
    log_prob = picked(logits.log_softmax(0 if variant == "softmax" else 1), batch.action)
    advantage = standardised(batch.returns - (value if variant == "attached" else value.detach()))
    log_prob = log_prob.unsqueeze(1) if "policy column" in variant else log_prob
    value = value.unsqueeze(1) if "value column" in variant else value
    value_loss = (value - batch.returns).square().mean()
    descend(agent.optimizer, value_loss - (log_prob * advantage).mean())


A2C = Exercise(
    actor_critic,
    _a2c,
    {
        "softmax": "The actor has a gradient, but a wrong one: the softmax runs over the batch.",
        "attached": ATTACHED,
        "policy column": "The policy loss broadcasts: each action meets every sample's advantage.",
        "value column": "The value loss broadcasts: each value is pulled towards every return.",
        "policy column, value column": "The policy loss and the value loss both broadcast.",
    },
    {"does not require grad": "The loss has no graph at all: both networks are cut off."},
)


def _shared_case() -> tuple[Agent, Batch]:
    encoder, batch = MLP(7, 4, 4), transitions(7, 7)
    actor, critic = TransformerActor(encoder, 7, 4), EncoderCritic(encoder, 7, 4)
    batch.obs, batch.action = torch.zeros(ROWS, 7, 7), torch.randint(4, 7, (ROWS,))
    batch.obs[torch.arange(ROWS), 0, torch.randint(4, (ROWS,))] = 1.0
    batch.log_prob = batch.log_prob - 1.1
    return Agent(encoder=encoder, actor=actor, critic=critic, optimizer=sgd(actor, critic)), batch


def _shared(agent: Agent, batch: Batch, variant: str) -> None:
    def policy_loss() -> Tensor:
        logits = agent.actor(batch.obs)
        if variant != "no mask":
            logits = logits.masked_fill(~Assignment.action_mask(batch.obs), -1e8)
        ratio = (picked(logits.log_softmax(1), batch.action) - batch.log_prob).exp()
        return clipped_surrogate(ratio, batch.advantage)

    def value_loss() -> Tensor:
        return (agent.critic(batch.obs) - batch.returns).square().mean()

    one_by_one = {
        "critic first": (value_loss, policy_loss),
        "actor first": (policy_loss, value_loss),
        "erased": (policy_loss,),
    }
    for loss in one_by_one.get(variant, (lambda: policy_loss() + value_loss(),)):
        descend(agent.optimizer, loss())


SHARED_ENCODER = Exercise(
    _shared_case,
    _shared,
    {
        "erased": "The second `zero_grad()` erases the critic's gradient before the step uses it.",
        "no mask": "The update scores the actions without the mask that they were drawn with.",
    },
    {
        "inplace operation": "A step still changes the shared encoder between a forward pass "
        "and its backward pass. Cloning and `retain_graph=True` do not change that."
    },
    also_right=("critic first", "actor first"),
)


def _epochs(agent: Agent, batch: Batch, variant: str) -> None:
    def log_prob() -> Tensor:
        return picked(agent.actor(batch.obs).log_softmax(1), batch.action)

    def errors() -> Tensor:
        return batch.returns - agent.critic(batch.obs)[:, 0]

    old, advantage = log_prob().detach(), standardised(errors().detach())
    for _ in range(5):
        if "old policy" in variant:
            old = log_prob().detach()
        if "advantage" in variant:
            advantage = standardised(errors().detach())
        policy_loss = clipped_surrogate((log_prob() - old).exp(), advantage)
        descend(agent.optimizer, policy_loss + errors().square().mean())


_ALWAYS_ONE = "The old policy is recomputed in each epoch, so the ratio is always 1."
EPOCHS = Exercise(
    actor_critic,
    _epochs,
    {
        "old policy": _ALWAYS_ONE,
        "old policy, advantage": _ALWAYS_ONE,
        "advantage": "The advantage changes from epoch to epoch. Compute it once, before the loop.",
    },
    {
        "a second time": "A tensor from before the loop has a graph, which the first epoch frees.",
        "inplace operation": "`retain_graph=True` keeps a graph from before the loop, and a step "
        "has changed its weights since.",
    },
)


def _confident_case() -> tuple[Agent, Batch]:
    agent, batch = actor_critic()
    with torch.no_grad():
        # One unit fires for the first sample alone, so strongly that a probability rounds to 0.
        first, _, last = agent.actor.layers
        batch.obs[:, 0] = torch.arange(ROWS) == 0
        first.weight[0], first.bias[0] = torch.tensor([30.0, 0.0, 0.0, 0.0]), -10.0
        last.weight[:, 0] = torch.tensor([5.0, -5.0])
        batch.action[0] = 0
        batch.log_prob = picked(agent.actor(batch.obs).log_softmax(1), batch.action)
    return agent, batch


def _entropy_bonus(agent: Agent, batch: Batch, variant: str) -> None:
    log_p = agent.actor(batch.obs).log_softmax(1)
    ratio = (picked(log_p, batch.action) - batch.log_prob).exp()
    entropy = -(log_p.exp() * log_p).sum(1).mean() * (variant != "no bonus")
    value_loss = (agent.critic(batch.obs)[:, 0] - batch.returns).square().mean()
    policy_loss = clipped_surrogate(ratio, standardised(batch.advantage))
    descend(agent.optimizer, policy_loss + value_loss - 0.01 * entropy)


ENTROPY = Exercise(
    _confident_case,
    _entropy_bonus,
    {"no bonus": "The NaN is gone, but so is the entropy's gradient. Keep the bonus attached."},
)
