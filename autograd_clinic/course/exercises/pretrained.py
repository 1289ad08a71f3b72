"""The exercises on transformers and PEFT. They run on a tiny random GPT-2, with no download."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from autograd_clinic.course.exercises.cases import agent_of, gather_actions
from autograd_clinic.course.exercises.checking import Exercise, Failures, LearnerFunction
from autograd_clinic.course.exercises.gradients import weights_of_terms
from helpers.envs import Batch
from helpers.training.device import own_random_state
from helpers.training.runs import Case

END_OF_TEXT = 50256  # as in GPT-2's tokenizer
TOLERANCE = 1e-4


def tiny_gpt2(blocks: int = 2) -> Any:
    """Make a GPT-2 with the real vocabulary, and always with the same few random weights."""
    from transformers import GPT2Config, GPT2LMHeadModel  # slow, and most lessons do without

    config = GPT2Config(n_layer=blocks, n_embd=8, n_head=2, initializer_range=0.5)
    config.attn_pdrop = config.embd_pdrop = config.resid_pdrop = 0.0
    with own_random_state(0):
        return GPT2LMHeadModel(config).eval()


def _model_and_tokens() -> tuple[Any, Batch]:
    return tiny_gpt2(), Batch(tokens=torch.randint(END_OF_TEXT, (3, 8)))


def _model_and_sampler() -> tuple[Any, Batch]:
    from peft import LoraConfig, get_peft_model

    model, batch = _model_and_tokens()
    sampler = deepcopy(model).requires_grad_(False)
    config = LoraConfig(r=2, lora_alpha=6, target_modules=["c_attn"], fan_in_fan_out=True)
    return agent_of(model=get_peft_model(model, config), sampler=sampler), batch


def _adapters_learn_through_checkpoints(set_up: LearnerFunction, case: Case) -> Failures:
    base, batch = case()
    model = set_up(base)
    if not isinstance(model, torch.nn.Module):
        yield "Your function must return the model."
    weights = dict(model.named_parameters())
    adapters = [weight for name, weight in weights.items() if "lora_" in name]
    if not adapters:
        yield "The model has no adapters. Keep `add_lora`."
    runs: list[object] = []
    for block in base.transformer.h:
        block.ln_1.register_forward_pre_hook(lambda layer, _: runs.append(layer))
    model.train()
    loss = model(batch.tokens, use_cache=False).logits.log_softmax(-1)[..., 0].mean()
    if loss.requires_grad:
        loss.backward()
    if any(weight.grad is None for weight in adapters):
        yield (
            "An adapter's `.grad` is `None`. Print `requires_grad` for the input of a checkpoint, "
            "before the checkpoint is called."
        )
    if thawed := [name for name, w in weights.items() if w.requires_grad and "lora_" not in name]:
        yield f"`{thawed[0]}` is no longer frozen. LoRA saves memory by training only the adapters."
    if len(runs) < 2 * len(base.transformer.h):  # a checkpoint runs its block a second time
        yield "The adapters learn, but not every block is checkpointed. Keep the checkpoints."
    model.eval().generate(
        batch.tokens, max_new_tokens=2, eos_token_id=None, pad_token_id=END_OF_TEXT
    )


CHECKPOINT = Exercise(
    _model_and_tokens,
    _adapters_learn_through_checkpoints,
    "Every adapter gets a gradient, and every block is checkpointed.",
    lessons_own="set_up",
)


def _token_scores() -> tuple[Any, Batch]:
    log_prob, reference = -3 * torch.rand(2, 8, 5)
    return None, Batch(log_prob=log_prob, reference=reference, advantage=torch.randn(8, 1))


def _is_held_near_the_reference(loss_of: LearnerFunction, case: Case) -> Failures:
    def gradient(beta: float) -> Tensor:
        log_prob = batch.log_prob.clone().requires_grad_()
        loss_of(log_prob, batch.reference.clone(), batch.advantage.clone(), beta).backward()
        return torch.zeros_like(log_prob) if log_prob.grad is None else log_prob.grad

    _, batch = case()
    without_penalty, gap = gradient(0.0), batch.reference - batch.log_prob
    if not without_penalty.any():
        yield "With `beta=0`, the gradient is exactly 0. Check what the ratio detaches."
    weights = weights_of_terms(without_penalty, -batch.advantage.expand_as(gap))
    if not (weights and weights[0] > 0):
        yield (
            "With `beta=0`, a token does not become more likely as its advantage rises. Check the "
            "ratio, and the sign of the loss."
        )
    pull = gradient(0.5) - without_penalty
    if not pull.any():
        yield "`beta` does not change the gradient. Print `requires_grad` for the penalty."
    if pull.std() < TOLERANCE * pull.abs().mean():
        yield "The penalty's gradient does not depend on `reference`. Look at its formula."
    # A constant in the gradient, as in the ratio times k1, is 0 on average over the samples.
    fits = (weights_of_terms(pull, slope, gap**0) for slope in (-gap, -gap.exp()))
    if not any(fit and fit[0] > 0 for fit in fits):
        yield (
            "The penalty does not pull a token towards the reference as k2 or k3 does. Check the "
            "sign of the gap, and of the penalty."
        )


PENALTY = Exercise(
    _token_scores,
    _is_held_near_the_reference,
    "The advantage has its effect, and the penalty pulls towards the reference.",
    lessons_own="grpo_loss",
)


def _sampler_follows_the_model(sync: LearnerFunction, case: Case) -> Failures:
    def agrees(model: Any, logits: Tensor) -> bool:
        return torch.allclose(model(batch.tokens).logits, logits, atol=100 * TOLERANCE)

    agent, batch = case()
    for when in ("first", "second"):
        for weight in (w for w in agent.model.parameters() if w.requires_grad):
            weight.data.normal_(std=0.3)  # as if it had learned
        before = agent.model(batch.tokens).logits
        sync(agent)
        if not agrees(agent.model, before):
            yield (
                f"The {when} sync changes the output of `agent.model` itself. Look for a write "
                "into a tensor that shares memory with its weights."
            )
        if not agent.model(batch.tokens).logits.requires_grad:
            yield "After the sync, the adapters are not in the graph. Are they still merged?"
        if not agrees(agent.sampler, before):
            yield (
                f"After the {when} sync, the sampler's output is not the model's. Compare a weight "
                "of the sampler with the model's weight plus `get_delta_weight`."
            )


SYNC = Exercise(
    _model_and_sampler,
    _sampler_follows_the_model,
    "The sampler gives the model's output, and the model is unchanged.",
    lessons_own="sync",
)


def _padded_batch() -> tuple[Any, Batch]:
    """Make a full row, a padded row, and a row with a real end-of-text token."""
    model, batch = _model_and_tokens()
    batch.mask = torch.ones_like(batch.tokens)
    batch.mask[1, :3] = 0
    batch.tokens[1, :3] = batch.tokens[2, 2] = END_OF_TEXT
    batch.old_log_prob = torch.zeros(3, 2)
    return model, batch


def _ignores_the_padding(log_probs: LearnerFunction, case: Case) -> Failures:
    model: Any
    model, batch = case()
    scores = log_probs(model, batch.map(Tensor.clone))
    if scores.shape != (len(batch), 2):
        yield f"The result's shape is {list(scores.shape)}. Give a column for each new token."
    if not scores.requires_grad:
        yield "The result has no graph, so nothing can learn. Score the tokens with `model`."
    mistakes = [
        "with no padding are wrong. The logits at one position are for the next token.",
        "with padding differ from those without it. Check `attention_mask` and `position_ids`.",
        "with a real end-of-text token are wrong. Compare your mask with `batch.mask`.",
    ]
    for row, (score, mistake) in enumerate(zip(scores, mistakes)):
        tokens = batch.tokens[row, batch.mask[row].bool()]
        table = model(tokens[None, :-1]).logits[0].log_softmax(-1)
        if not torch.allclose(score, gather_actions(table, tokens[1:])[-2:], atol=10 * TOLERANCE):
            yield f"The log-probabilities of a text {mistake}"


PADDING = Exercise(
    _padded_batch,
    _ignores_the_padding,
    "Each text gets the log-probabilities that it has with no padding.",
    lessons_own="log_probs",
)
