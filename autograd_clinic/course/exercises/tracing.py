"""Runs a learner's update, and records the gradients that each optimizer step applies.

Gradients are read as they arrive, so clipping does not change them. Each step is undone at once,
so the order and the number of the steps, and the kind of optimizer, make no difference either.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from autograd_clinic.course.exercises.checking import Failures
from helpers.training.runs import Case, Update, flat, parts_of, weights_by_part


class NetworkCall(NamedTuple):
    """A call of a network, and the gradient that came back to its (first) output."""

    inputs: tuple[Any, ...]
    output: Tensor
    gradient: Tensor


@dataclass
class PartStep:
    """One step on one *part* of the agent, which is one of its networks."""

    calls: list[NetworkCall]
    gradient: Tensor  # of the part's weights, as one vector
    change: Tensor


class Trace:
    """What an update did. With `drifting`, that part jumps to other weights after each step."""

    def __init__(self, update: Update, case: Case, drifting: str = "") -> None:
        self.agent: Any
        self.agent, self.batch = case()
        self._weights = weights_by_part(self.agent)
        self._start = {w: w.detach().clone() for part in self._weights.values() for w in part}
        self._after_a_step = self._start | {
            w: w.detach() + w.detach().std().nan_to_num() * torch.randn_like(w)
            for w in self._weights.get(drifting, ())
        }
        self._now = dict(self._start)
        self.steps: dict[str, list[PartStep]] = defaultdict(list)
        self.calls: dict[str, list[NetworkCall]] = defaultdict(list)  # since the part's last step
        self.reached: set[str] = set()  # the parts that got a gradient
        self.erased: set[str] = set()  # their gradient was cleared before a step had used it
        self.reused: set[str] = set()  # their gradient was not cleared after a step
        self._gradients: dict[Tensor, Tensor] = {}
        self._stepped_by: dict[str, object] = {}
        with ExitStack() as hooks:
            hooks.enter_context(register_optimizer_step_post_hook(self._after_step))
            for part, weights in self._weights.items():
                network = parts_of(self.agent)[part]
                # A forward hook would miss `network.forward(obs)`, which beginners often write.
                forward = partial(self._call, part, network.forward)
                hooks.enter_context(patch.object(network, "forward", forward))
                for weight in (weight for weight in weights if weight.requires_grad):
                    hooks.enter_context(weight.register_hook(partial(self._arrived, part, weight)))
            self._run(update)
            first_steps = {part: list(steps) for part, steps in self.steps.items()}
            self._run(update)  # only a second update shows a missing `zero_grad()`
        self.steps = defaultdict(list, first_steps)

    def _run(self, update: Update) -> None:
        for part in self._weights:
            self._set_weights(part, self._start)
        update(self.agent, self.batch.map(Tensor.clone))
        for part in self._weights:  # a step may be written by hand
            if self._is_waiting(part) and self._change(part).any():
                self._end_step(part, None)

    def _call(self, part: str, forward: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        result = forward(*inputs, **options)
        output = result if isinstance(result, Tensor) else result[0]
        if not output.requires_grad:
            return result
        numbers = output.detach().clone()

        def came_back(gradient: Tensor) -> None:
            if self._is_waiting(part) and not self._has_gradient(part):
                self.erased.add(part)
                self._forget(part)
            self.calls[part].append(NetworkCall(inputs, numbers, gradient.clone()))

        output.register_hook(came_back)
        return result

    def _arrived(self, part: str, weight: Tensor, gradient: Tensor) -> None:
        if self._stepped_by.pop(part, None) and self._has_gradient(part):
            self.reused.add(part)
        self.reached.add(part)
        self._gradients[weight] = self._gradients.get(weight, 0) + gradient

    def _after_step(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        held = {weight for group in optimizer.param_groups for weight in group["params"]}
        for part, weights in self._weights.items():
            if any(weight in held and weight.grad is not None for weight in weights):
                if self._stepped_by.get(part) is optimizer and self._has_gradient(part):
                    self.reused.add(part)
                self._end_step(part, optimizer)

    def _end_step(self, part: str, optimizer: object) -> None:
        if self._is_waiting(part):
            gradient = flat([self._gradients.get(w, 0 * w) for w in self._weights[part]])
            self.steps[part].append(PartStep(self.calls[part], gradient, self._change(part)))
        self._stepped_by[part] = optimizer or self
        self._forget(part)
        self._set_weights(part, self._after_a_step)

    def _set_weights(self, part: str, numbers: dict[Tensor, Tensor]) -> None:
        for weight in self._weights[part]:
            weight.data.copy_(numbers[weight])  # through `.data`, which autograd does not notice
            self._now[weight] = numbers[weight]

    def _forget(self, part: str) -> None:
        self.calls[part] = []
        for weight in self._weights[part]:
            self._gradients.pop(weight, None)

    def _is_waiting(self, part: str) -> bool:
        return any(weight in self._gradients for weight in self._weights[part])

    def _has_gradient(self, part: str) -> bool:
        return any(w.grad is not None and w.grad.any() for w in self._weights[part])

    def _change(self, part: str) -> Tensor:
        return flat([weight - self._now[weight] for weight in self._weights[part]])


def learns(trace: Trace, *parts: str) -> Failures:
    """Each part gets a finite gradient, which a step applies once."""
    for part in parts:
        name, steps = f"`agent.{part}`", trace.steps[part]
        if part not in trace.reached:
            yield (
                f"No gradient reaches {name}. Print `grad_fn` for each tensor between its output "
                "and the loss, and check that `backward()` runs."
            )
        if not steps:
            yield (
                f"{name} gets a gradient, but no step applies it. Check the order: `zero_grad()`, "
                "`backward()`, `step()`."
            )
        if not all(step.gradient.isfinite().all() for step in steps):
            yield f"The gradient of {name} holds NaN. Look for the first tensor that is not finite."
        if not steps[0].gradient.any():
            yield f"The gradient of {name} is exactly 0. Look for two terms that cancel."
        if part in trace.reused:
            yield f"An old gradient of {name} is applied again. Check where `zero_grad()` runs."
        if not steps[0].change @ steps[0].gradient < 0:
            yield f"The step does not move {name} against its gradient. Check what changes `.grad`."


class _SavedTensorChanged(Exception):
    pass


def saved_tensors_stay(update: Update, case: Case) -> Failures:
    """Nothing changes a saved tensor unseen, as `.data` and a fused optimizer can."""

    def unpack(pair: tuple[Tensor, Tensor]) -> Tensor:
        if not torch.allclose(*pair, rtol=0, atol=0, equal_nan=True):
            raise _SavedTensorChanged
        return pair[0]

    agent, batch = case()
    hooks = torch.autograd.graph.saved_tensors_hooks(
        lambda t: (t.detach(), t.detach().clone()), unpack
    )
    try:
        with hooks:
            update(agent, batch)
    except _SavedTensorChanged:
        yield (
            "A saved tensor still changes before `backward()` uses it, and only the error is gone. "
            "Look for a write through `.data`, or a fused optimizer's step."
        )
