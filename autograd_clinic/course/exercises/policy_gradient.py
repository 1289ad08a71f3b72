"""The exercises on A2C and PPO."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from autograd_clinic.course.exercises.cases import (
    ROWS,
    TinyAgent,
    actor_critic,
    clipped_surrogate,
    gather_actions,
    set_on_policy_columns,
    sgd,
    standardised,
    transitions,
)
from autograd_clinic.course.exercises.checking import LOSSES, Exercise, Variant
from helpers.envs import Assignment, Batch, Tips
from helpers.models import MLP, EncoderCritic, TransformerActor
from helpers.training.rollout import collect, sampling
from helpers.training.runs import Agent

SCALINGS = ("", "standardised")


def _scaled(advantage: Tensor, variant: Variant) -> Tensor:
    return standardised(advantage) if "standardised" in variant else advantage


def a2c(agent: Agent, batch: Batch, variant: Variant) -> None:
    logits, value = agent.actor(batch.obs), agent.critic(batch.obs)[:, 0]
    log_prob = gather_actions(logits.log_softmax(0 if "softmax" in variant else 1), batch.action)
    baseline = value if "attached advantage" in variant else value.detach()
    baseline = baseline.unsqueeze(1) if "baseline column" in variant else baseline
    log_prob = log_prob.unsqueeze(1) if "policy column" in variant else log_prob
    value = value.unsqueeze(1) if "value column" in variant else value
    policy_loss = -(log_prob * _scaled(batch.returns - baseline, variant)).mean()
    variant.optimizer_step(
        agent.optimizer, actor=policy_loss, critic=variant.regression(value - batch.returns)
    )


A2C = Exercise(
    actor_critic,
    a2c,
    (LOSSES, SCALINGS),
    (
        {"softmax": "The actor has a gradient, but a wrong one: the softmax runs over the batch."},
        {"attached advantage": "The advantage is attached, so the policy loss trains the critic."},
        {
            "policy column": "The policy loss broadcasts: each action meets every advantage.",
            "baseline column": "The advantage broadcasts: each return meets every value.",
        },
        {"value column": "The value loss broadcasts: each value is pulled towards every return."},
    ),
    {"does not require grad": "The loss has no graph at all: both networks are cut off."},
)


def _tips_case() -> tuple[Agent, Batch]:
    actor, critic = MLP(12, 8, 4), MLP(12, 8, 1)
    agent = TinyAgent(actor=actor, critic=critic, optimizer=sgd(actor, critic, rate=0.01))
    set_on_policy_columns(agent, batch := transitions(Tips))
    return agent, batch


BROADCAST = replace(A2C, case=_tips_case)


def _masked(logits: Tensor, obs: Tensor) -> Tensor:
    return logits.masked_fill(~Assignment.action_mask(obs), -1e8)


@torch.no_grad()
def _shared_case() -> tuple[Agent, Batch]:
    encoder = MLP(7, 8, 4)
    actor, critic = TransformerActor(encoder, 7, 4), EncoderCritic(encoder, 7, 4)
    rollout = collect(Assignment(2), sampling(lambda obs: _masked(actor(obs), obs)), steps=7)
    rollout.returns = rollout.reward.flip(0).cumsum(0).flip(0) / 100
    batch = rollout.flatten()
    batch.log_prob = gather_actions(
        _masked(actor(batch.obs), batch.obs).log_softmax(1), batch.action
    )
    batch.advantage = standardised(batch.returns - critic(batch.obs))
    optimizer = sgd(actor, critic, rate=0.03)
    return TinyAgent(encoder=encoder, actor=actor, critic=critic, optimizer=optimizer), batch


def _shared(agent: Agent, batch: Batch, variant: Variant) -> None:
    def loss_of(part: str) -> Tensor:
        if part == "critic":
            return variant.regression(agent.critic(batch.obs) - batch.returns)
        logits = agent.actor(batch.obs)
        if "zero logits" in variant:
            logits = logits * Assignment.action_mask(batch.obs)
        elif "no mask" not in variant:
            logits = _masked(logits, batch.obs)
        log_prob = gather_actions(logits.log_softmax(1), batch.action)
        return clipped_surrogate((log_prob - batch.log_prob).exp(), batch.advantage)

    if "separate encoders" in variant:
        agent.critic.encoder = deepcopy(agent.encoder)
    turns = [["actor", "critic"]]
    if "actor first" in variant or "critic first" in variant:
        turns = sorted([["actor"], ["critic"]], reverse="critic first" in variant)
    for parts in turns:
        variant.optimizer_step(agent.optimizer, **{part: loss_of(part) for part in parts})


SHARED_ENCODER = Exercise(
    _shared_case,
    _shared,
    (LOSSES, ("", "actor first", "critic first", "separate encoders")),
    (
        {
            "no mask": "The update scores the actions without the mask that they were drawn with.",
            "zero logits": "A logit of 0 is no probability of 0: taken sites can still be chosen.",
        },
    ),
    {
        "inplace operation": "Something changes a saved tensor between the forward pass and the "
        "backward pass: an optimizer's step, or a write such as `x[mask] = 0`. "
        "`retain_graph=True` does not change that."
    },
)


def _epochs(agent: Agent, batch: Batch, variant: Variant) -> None:
    def log_prob() -> Tensor:
        return gather_actions(agent.actor(batch.obs).log_softmax(1), batch.action)

    def errors() -> Tensor:
        return batch.returns - agent.critic(batch.obs)[:, 0]

    old, advantage = batch.log_prob, _scaled(errors().detach(), variant)
    for _ in range(1 if "one epoch" in variant else variant.epochs):
        if "old policy" in variant:
            old = log_prob().detach()
        if "old policy attached" in variant:
            old = log_prob()
        if "advantage" in variant:
            advantage = _scaled(errors().detach(), variant)
        policy_loss = clipped_surrogate((log_prob() - old).exp(), advantage)
        error = batch.returns - agent.critic(batch.obs) if "value column" in variant else errors()
        variant.optimizer_step(agent.optimizer, actor=policy_loss, critic=variant.regression(error))


_ALWAYS_ONE = "The old policy is recomputed in each epoch, so the ratio is always 1"
EPOCHS = Exercise(
    actor_critic,
    _epochs,
    (LOSSES, SCALINGS),
    (
        {
            "old policy": f"{_ALWAYS_ONE}.",
            "old policy attached": f"{_ALWAYS_ONE}, and the actor's gradient cancels to 0.",
            "one epoch": "It takes a single step. PPO learns from a rollout for several epochs.",
        },
        {"advantage": "The advantage changes from epoch to epoch. Compute it before the loop."},
        {"value column": "The value loss broadcasts: the critic's output is a `[B, 1]` column."},
    ),
    {
        "a second time": "A tensor from before the loop has a graph, which the first epoch frees.",
        "inplace operation": "`retain_graph=True` keeps a graph from before the loop, and a step "
        "has changed its weights since.",
    },
    refresh=set_on_policy_columns,
)


@torch.no_grad()
def _confident_case() -> tuple[Agent, Batch]:
    agent, batch = actor_critic()
    # One unit fires for the first sample alone, so strongly that a probability rounds to 0.
    first, _, last = agent.actor.layers
    batch.obs[:, 0] = torch.arange(ROWS) == 0
    first.weight[0], first.bias[0] = torch.tensor([30.0, 0.0, 0.0, 0.0]), -10.0
    last.weight[:, 0] = torch.tensor([5.0, -5.0])
    last.bias[0] += 1.0  # away from even odds, where the entropy has no slope
    batch.action[0] = 0
    set_on_policy_columns(agent, batch)
    return agent, batch


def _entropy_bonus(agent: Agent, batch: Batch, variant: Variant) -> None:
    log_p = agent.actor(batch.obs).log_softmax(1)
    ratio = (gather_actions(log_p, batch.action) - batch.log_prob).exp()
    sign = 0 if "no bonus" in variant else -1 if "penalty" in variant else 1
    entropy = -(log_p.exp() * log_p).sum(1).mean()
    advantage = _scaled(batch.advantage, variant)
    if "no correction" in variant:
        advantage = (batch.advantage - batch.advantage.mean()) / batch.advantage.std(correction=0)
    variant.optimizer_step(
        agent.optimizer,
        actor=clipped_surrogate(ratio, advantage) - 0.01 * sign * entropy,
        critic=variant.regression(agent.critic(batch.obs)[:, 0] - batch.returns),
    )


ENTROPY = Exercise(
    _confident_case,
    _entropy_bonus,
    (LOSSES, (*SCALINGS, "no correction")),
    (
        {
            "no bonus": "The NaN is gone, but so is the entropy's gradient. Keep the bonus.",
            "penalty": "The entropy has the wrong sign: the loss should fall when it rises.",
        },
    ),
    {"invalid values": "A NaN reached the weights in an earlier step."},
)
