"""Records backward passes, and what becomes of their gradients."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node
from torch.utils.hooks import RemovableHandle

from autograd_clinic.facts import torch_internals
from autograd_clinic.facts.operations import Op
from autograd_clinic.facts.recording import Backward, Value, Weight
from autograd_clinic.facts.sites import Site
from autograd_clinic.facts.walks import graph_of, weights_in
from autograd_clinic.recorder.networks import NetworkLog
from autograd_clinic.recorder.tracker import (
    Tracker,
    has_numbers,
    leaves_of,
    nodes_behind,
    tensors_in,
)

# Nodes that can turn a finite gradient into one that is not, from a finite forward pass.
_STEEP = (
    "Sqrt", "Rsqrt", "Pow", "Log", "Div", "Reciprocal", "Std", "Norm", "LinalgVectorNorm",
    "Acos", "Asin", "Atan", "Cdist", "Xlogy",
)  # fmt: skip
MOST_PENDING = 64


def all_finite(tensors: list[Tensor]) -> bool:
    tensors = [tensor.detach() for tensor in tensors if has_numbers(tensor)]
    if not tensors:
        return True
    if len({tensor.device for tensor in tensors}) == 1:
        total = torch.stack(torch_internals.norms(tensors)).sum().item()
        if math.isfinite(total):
            return True
    # A norm can overflow although every number is finite.
    return all(bool(tensor.isfinite().all()) for tensor in tensors)


class BackwardLog:
    def __init__(self, tracker: Tracker, networks: NetworkLog) -> None:
        self.tracker = tracker
        self.networks = networks
        self.since_last_step: list[Backward] = []
        self._last_index: dict[tuple[Site, Site], int] = {}

    def begin(self, fills_grad: bool, args: tuple, kwargs: dict[str, Any]) -> Callable[[Any], None]:
        """Note a pass that is about to run. Call the result afterwards, with its error or None."""
        tracker, recording = self.tracker, self.tracker.recording
        site, _ = tracker.locator.locate()
        roots = tensors_in(args[:1])
        losses = tuple(tracker.value_of(root, site) for root in roots)
        backward = Backward(
            index=recording.pass_count,
            site=site,
            losses=losses,
            update=recording.update,
            fills_grad=fills_grad,
            partial=not fills_grad or kwargs.get("inputs") is not None,
            previous_index=self._last_index.get((site, losses[0].site), -1),
        )
        self._last_index[backward.key] = backward.index
        recording.pass_count += 1
        for root, loss in zip(roots, losses):
            if loss.bounds is None and loss.is_float:
                tracker.measure(root, loss)

        values = graph_of(*losses)
        for value in values:
            value.first_pass = value.first_pass or backward
        nodes = nodes_behind(roots)
        if any(map(torch_internals.is_compiled, nodes)):
            recording.blind_spots.add("the inside of code under torch.compile")
        leaves = leaves_of(nodes)
        if backward.partial:
            leaves = tensors_in([args[1] if len(args) > 1 else kwargs.get("inputs")])
        backward.reached = {tracker.weight_of(leaf, site) for leaf in leaves if leaf.is_leaf}
        if not backward.partial and any(value.is_a(Op.CUSTOM) for value in values):
            backward.reached |= {w for w in weights_in(values) if w.is_parameter}
        self._find_overwritten(backward, nodes, values)
        self._notice_silent_clearing()
        hooks = [
            node.register_hook(
                partial(_check_node, backward, torch_internals.sequence_number(node), values)
            )
            for node in nodes
            if type(node).__name__.startswith(_STEEP)
        ]
        return partial(self._end, backward, hooks)

    def clear(self, weight: Weight, site: Site | None) -> None:
        """The weight's `.grad` was emptied at `site`; None if it was replaced or nobody saw."""
        if site is not None and weight.pending:
            weight.clearings += 1
            weight.erased.extend((b, site) for b in weight.pending if weight not in b.applied)
        weight.pending.clear()

    def set_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        site, _ = self.tracker.locator.locate()
        weight = self.tracker.weight_of(tensor, site)
        self.clear(weight, site if grad is None else None)
        weight.gradients += grad is not None

    def zeroed(self, tensors: list[Tensor]) -> None:
        addresses = {tensor.data_ptr() for tensor in tensors if has_numbers(tensor)}
        for tensor, weight in self.tracker.live_weights():
            grad = tensor.grad if weight.pending else None
            if grad is not None and has_numbers(grad) and grad.data_ptr() in addresses:
                self.clear(weight, self.tracker.locator.locate()[0])

    def _notice_silent_clearing(self) -> None:
        for tensor, weight in self.tracker.live_weights():
            if weight.pending and weight in weight.pending[0].applied:
                grad = tensor.grad
                if grad is None or not has_numbers(grad) or not grad.any():
                    self.clear(weight, None)

    def _find_overwritten(self, backward: Backward, nodes: list[Node], values: list[Value]) -> None:
        for node in nodes:
            number = torch_internals.sequence_number(node)
            if number >= self.tracker.last_write_sequence:
                continue
            for saved in filter(has_numbers, torch_internals.saved_tensors(node)):
                writes = self.tracker.writes.get(saved.untyped_storage().data_ptr(), ())
                write = next((write for write in writes if write.sequence > number), None)
                if write is not None and len(backward.overwritten) < 16:
                    backward.overwritten.append((_maker(number, values), write))

    def _end(
        self, backward: Backward, hooks: list[RemovableHandle], error: BaseException | None
    ) -> None:
        for hook in hooks:
            hook.remove()
        tracker, recording = self.tracker, self.tracker.recording
        if isinstance(error, Exception):
            backward.error = str(error)
        elif error is None:
            self._note_gradients(backward)
        unusual = (
            backward.error is not None,
            bool(backward.overwritten),
            backward.non_finite_gradient,
            backward.loss.non_finite_from is not None,
        )
        if recording.should_keep((backward.key, unusual)):
            backward.escapes = tuple(tracker.escapes.values())
            written = [write.value for _, write in backward.overwritten if write.value]
            tracker.keep(*backward.losses, *backward.escapes, *written)
            recording.passes.append(backward)
            self.networks.name_tensors()
        self.since_last_step = [*self.since_last_step[-MOST_PENDING:], backward]

    def _note_gradients(self, backward: Backward) -> None:
        for weight in backward.reached:
            weight.gradients += 1
            if backward.fills_grad:
                weight.pending.append(backward)
                del weight.pending[1:-MOST_PENDING]
        if backward.fills_grad:
            grads = [t.grad for t, w in self.tracker.live_weights() if w in backward.reached]
            backward.non_finite_gradient = not all_finite([g for g in grads if g is not None])


def _maker(number: int, values: list[Value]) -> Value:
    """The value whose operation created autograd's node of this number."""
    later = [value for value in values if value.sequence > number and value.weight is None]
    return min(later, key=lambda value: value.serial, default=values[0])


def _check_node(
    backward: Backward, number: int, values: list[Value], produced: tuple, received: tuple
) -> None:
    if backward.non_finite_gradient_from is not None:
        return
    try:
        if not all_finite(tensors_in(produced)) and all_finite(tensors_in(received)):
            backward.non_finite_gradient_from = _maker(number, values)
    except RuntimeError:  # batched gradients under vmap cannot be read
        return
