"""Measures what a step does to the weights, and what mixed precision does to the step."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node

from ..facts import torch_internals
from ..facts.graph import Backward, Optimizer
from ..facts.numbers import ClipBeforeUnscale, StepStats
from ..facts.sites import Site
from .arrays import is_readable
from .tracker import Tracker, parameters_of

MAX_TENSORS, NUMBERS_PER_TENSOR, MAX_STEP_STATS, MAX_EVENTS = 32, 4096, 256, 8
LOW_PRECISION = (torch.float16, torch.bfloat16)
AUTOCAST_DEVICES = list(filter(torch.amp.is_autocast_available, ("cpu", "cuda", "mps", "xpu")))


class StepStatsLog:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.numbers = tracker, tracker.recording.numbers
        self._before: list[tuple[Tensor, Tensor]] = []
        self._gradient_norm = 0.0
        self._step_in_autocast: Site | None = None
        self._outermost_autocast: Site | None = None
        self._norm_after_pass: float | None = None
        self._written_at: Site | None = None

    def before_step(self, optimizer: torch.optim.Optimizer) -> None:
        self._before = []
        has_room = len(self.numbers.step_stats) < MAX_STEP_STATS
        if has_room and self.tracker.recording.should_keep(("move", id(optimizer))):
            tensors = _with_gradients(optimizer)
            scale = getattr(optimizer, "grad_scale", None)  # a scaler gives it to a fused optimizer
            self._gradient_norm = _norm(t.grad for t in tensors) / float(scale or 1)
            some = tensors[:: 1 + len(tensors) // MAX_TENSORS]
            self._before = [(tensor, _sample(tensor).clone()) for tensor in some]

    def stepped(self, optimizer: torch.optim.Optimizer, facts: Optimizer, site: Site) -> None:
        if any(map(torch.is_autocast_enabled, AUTOCAST_DEVICES)):
            self._step_in_autocast = self._outermost_autocast or site
        pairs, self._before = self._before, []
        if not pairs:
            return
        changes = [_sample(tensor).float() - old.float() for tensor, old in pairs]
        root = math.sqrt(sum(map(len, changes)))
        sizes = _norm(changes) / root, _norm(old for _, old in pairs) / root
        rate = max(float(group.get("lr") or 0) for group in optimizer.param_groups)
        stats = StepStats(facts, site, *sizes, rate, self._gradient_norm)
        # Another optimizer may carry what rounding loses over to the next step.
        if type(optimizer).__module__.startswith("torch.optim"):
            for (tensor, _), change in zip(pairs, changes):
                if tensor.dtype in LOW_PRECISION and tensor.grad is not None:
                    is_pushed = _sample(tensor.grad) != 0
                    stats.low_precision_type = str(tensor.dtype).removeprefix("torch.")
                    stats.coarse += int(is_pushed.sum())
                    stats.unmoved += int((is_pushed & (change == 0)).sum())
        self.numbers.step_stats.append(stats)

    def on_autocast(self, enter: Any, context: Any) -> Any:
        if not any(map(torch.is_autocast_enabled, AUTOCAST_DEVICES)):
            self._outermost_autocast = self.tracker.locator.locate_switch()
        return enter(context)

    def find_stale_casts(self, backward: Backward, nodes: list[Node]) -> None:
        """Find weights whose cached autocast copy is older than their last optimizer step."""
        if self._step_in_autocast is None or self.numbers.stale_cast:
            return
        stale = set()
        for node in nodes:
            if type(node).__name__.startswith("ToCopy"):
                leaf = getattr(node.next_functions[0][0], "variable", None)
                value = None if leaf is None else self.tracker.known(leaf)
                write = value.weight.last_write if value and value.weight else None
                is_older = write and torch_internals.sequence_number(node) < write.sequence
                if is_older and write and write.weight and write.optimizer:
                    stale.add(write.weight)
        if stale:
            self.numbers.stale_cast = self._step_in_autocast, backward, stale

    def after_pass(self, backward: Backward) -> None:
        self._norm_after_pass, self._written_at = backward.gradient_norm, None
        if backward.gradient_norm is not None:
            passes, live = self.numbers.nonzero_passes.get(backward.key, (0, 0))
            live += backward.gradient_norm != 0
            self.numbers.nonzero_passes[backward.key] = passes + 1, live

    def gradients_written(self) -> None:
        self._written_at = self._written_at or self.tracker.locator.here()

    def before_unscaling(self, scaler: Any, optimizer: torch.optim.Optimizer) -> None:
        site, scaled, self._norm_after_pass = self._written_at, self._norm_after_pass, None
        if site and scaled and scaler.is_enabled() and len(self.numbers.early_clips) < MAX_EVENTS:
            scale, left = scaler.get_scale(), _norm(t.grad for t in _with_gradients(optimizer))
            if math.isfinite(scaled) and math.isfinite(left):
                clip = ClipBeforeUnscale(site, scale, scaled / scale, left / scale)
                self.numbers.early_clips.append(clip)


def _with_gradients(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    tensors = parameters_of(optimizer)
    return [t for t in tensors if t.grad is not None and is_readable(t) and is_readable(t.grad)]


def _sample(tensor: Tensor) -> Tensor:
    return tensor.detach().flatten()[:: 1 + tensor.numel() // NUMBERS_PER_TENSOR]


def _norm(tensors: Iterable[Tensor | None]) -> float:
    return math.hypot(*(t.detach().float().norm().item() for t in tensors if t is not None))
