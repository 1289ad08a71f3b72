"""The exercises on GRPO."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from autograd_clinic.course.exercises.cases import TinyAgent, gather_actions, sgd
from autograd_clinic.course.exercises.checking import Exercise, Variant
from autograd_clinic.course.exercises.outcome import seeded
from helpers.envs import Batch
from helpers.language import DIGITS, LanguageModel, Model, ReverseDigits, add_adapters, generate
from helpers.training.runs import Agent, Update

GROUP = 8


def groups(model: Model, prompts: Tensor) -> Batch:
    """Sample several completions of each prompt, and give them GRPO's advantages as a column."""
    tokens = generate(model, prompts.repeat_interleave(GROUP, dim=0))
    reward = ReverseDigits.reward(tokens).view(-1, GROUP)
    advantage = (reward - reward.mean(1, keepdim=True)) / (reward.std(1, keepdim=True) + 1e-4)
    return Batch(tokens=tokens, reward=reward.flatten(), advantage=advantage.view(-1, 1))


def adapted_model() -> LanguageModel:
    """Make a language model in which only the LoRA adapters and the head learn."""
    model = LanguageModel()
    model.embed.requires_grad_(False)
    add_adapters(model.block)
    return model


def log_probs(logits: Tensor, tokens: Tensor, variant: Variant) -> Tensor:
    start = DIGITS + (1 if "unshifted" in variant else -1 if "shifted twice" in variant else 0)
    return gather_actions(logits[:, start : start + DIGITS].log_softmax(-1), tokens[:, -DIGITS:])


def _adapters_case() -> tuple[Any, Batch]:
    agent = adapted_model()
    agent.optimizer = sgd(agent)  # type: ignore[assignment]
    return agent, groups(agent, ReverseDigits().prompts(4))


def _through_the_block(agent: Any, batch: Batch, variant: Variant) -> None:
    hidden = agent.block(agent.embed(batch.tokens))
    logits = agent.head(hidden.detach() if "cut" in variant else hidden)
    loss = -(log_probs(logits, batch.tokens, variant) * batch.advantage).mean()
    variant.optimizer_step(agent.optimizer, head=loss)


def _still_checkpoints(update: Update) -> str:
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        agent, batch = seeded(_adapters_case)
        calls: list[None] = []
        agent.block.register_forward_pre_hook(lambda *_: calls.append(None))
        update(agent, batch)
    ran_twice = len(calls) >= 2  # a checkpoint runs its block again in the backward pass
    return "" if ran_twice else "The gradients are right, but the block is no longer checkpointed."


CHECKPOINT = Exercise(
    _adapters_case,
    _through_the_block,
    mistakes=(
        {
            "cut": "Only the head learns. Tokens are integers, which cannot require a gradient, so "
            "a reentrant checkpoint of them builds no graph."
        },
    ),
    extra_check=_still_checkpoints,
)


def _reference_case() -> tuple[Agent, Batch]:
    model = LanguageModel()
    reference = deepcopy(model).requires_grad_(False)
    nn.init.normal_(model.head.weight, std=0.2)  # as if it had learned for a while
    agent = TinyAgent(model=model, reference=reference, beta=0.4, optimizer=sgd(model))
    return agent, groups(model, ReverseDigits().prompts(4))


def _with_a_penalty(agent: Agent, batch: Batch, variant: Variant) -> None:
    log_prob = log_probs(agent.model(batch.tokens), batch.tokens, variant)
    gap = log_probs(agent.reference(batch.tokens), batch.tokens, variant) - log_prob
    kl = gap.exp() - gap - 1 if "k3" in variant else gap.square() / 2
    kl = kl + log_prob if "ratio times k1" in variant else kl
    kl = -gap if "log-ratio" in variant else kl.detach() if "constant" in variant else kl
    gain = 0 * log_prob if "cancels" in variant else log_prob * batch.advantage
    variant.optimizer_step(agent.optimizer, model=(agent.beta * kl - gain).mean())


PENALTY = Exercise(
    _reference_case,
    _with_a_penalty,
    (("", "k3", "ratio times k1"),),
    (
        {"cancels": "Both sides of the ratio are attached, so their gradients cancel."},
        {
            "constant": "The penalty is a constant to autograd, so it holds nothing back.",
            "log-ratio": "The penalty's gradient does not depend on the reference.",
        },
    ),
)


def model_case() -> tuple[Agent, Batch]:
    model = adapted_model()
    return TinyAgent(model=model, optimizer=sgd(model)), groups(model, ReverseDigits().prompts(4))


def _grpo(agent: Agent, batch: Batch, variant: Variant) -> None:
    log_prob = log_probs(agent.model(batch.tokens), batch.tokens, variant)
    variant.optimizer_step(agent.optimizer, model=-(log_prob * batch.advantage).mean())


SHIFT = Exercise(
    model_case,
    _grpo,
    mistakes=(
        {
            "unshifted": "Each token is scored with the logits at its own position. Those are for "
            "the token after it.",
            "shifted twice": "Each token is scored with the logits from two positions before it.",
        },
    ),
)
