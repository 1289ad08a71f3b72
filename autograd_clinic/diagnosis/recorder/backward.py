"""Records backward passes, and what becomes of their gradients."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node
from torch.utils.hooks import RemovableHandle

from ..facts import torch_internals
from ..facts.graph import Backward, Value, Weight, Write
from ..facts.operations import Op
from ..facts.sites import Site
from ..facts.walks import graph_of, weights_in
from .networks import NetworkLog
from .nodes import MAX_GRAPH_DEPTH, leaves_of, nodes_behind
from .numbers import NumberLog
from .pass_sampler import MAX_PASSES, PassSampler
from .tracker import Tracker, has_numbers, single_number, tensors_in

# Nodes that can turn a finite gradient into one that is not, from a finite forward pass.
_NON_FINITE_GRADIENT_NODES = (
    "Sqrt", "Rsqrt", "Pow", "Log", "Div", "Reciprocal", "Std", "Norm", "LinalgVectorNorm",
    "Acos", "Asin", "Atan", "Cdist", "Xlogy",
)  # fmt: skip
MAX_PENDING, MAX_OVERWRITTEN = 64, 16


def total_norm(tensors: list[Tensor]) -> float | None:
    """Return the norm of all the tensors, or None if there are none or their devices differ."""
    if len({tensor.device for tensor in tensors}) != 1:
        return None
    norms = torch_internals.norms([tensor.detach() for tensor in tensors])
    return math.hypot(*torch.stack(norms).tolist())


def all_finite(tensors: list[Tensor], norm: float | None = None) -> bool:
    if norm is None:
        tensors = [tensor for tensor in tensors if has_numbers(tensor)]
        norm = total_norm(tensors)
    # A norm can overflow although every number is finite.
    is_small = norm is not None and math.isfinite(norm)
    return is_small or all(bool(tensor.isfinite().all()) for tensor in tensors)


class BackwardLog:
    """Records each pass, and tracks whose gradient is in each weight's `.grad`."""

    def __init__(self, tracker: Tracker, networks: NetworkLog, numbers: NumberLog) -> None:
        self.numbers = numbers
        self.tracker = tracker
        self.networks = networks
        self.since_last_step: list[Backward] = []
        self._sampler = PassSampler()
        self._last_index: dict[object, int] = {}
        self._gradient_owners: dict[int, Weight] = {}

    def begin(self, fills_grad: bool, args: tuple, kwargs: dict[str, Any]) -> Callable[[Any], None]:
        """Record a pass that is about to run. Call the result after it, with its error or None."""
        tracker, recording = self.tracker, self.tracker.recording
        site = tracker.locator.here()
        roots = tensors_in(args[:1])
        seeds = tensors_in(kwargs.get(name) for name in ("gradient", "grad_tensors"))
        backward = Backward(
            index=recording.pass_count,
            site=site,
            losses=tuple(tracker.value_of(root, site) for root in roots),
            update=recording.update,
            fills_grad=fills_grad,
            partial=not fills_grad or kwargs.get("inputs") is not None,
            previous_index=-1,
            seeds=tuple(tracker.value_of(seed, site) for seed in seeds),
        )
        recording.pass_count += 1
        tracker.begin_pass()
        for root, loss in zip(roots, backward.losses):
            if loss.bounds is None and loss.is_float:
                tracker.measure(root, loss)

        values = graph_of(*backward.losses)
        for value in values:
            value.first_pass = value.first_pass or backward
        is_shallow = max(loss.depth for loss in backward.losses) <= MAX_GRAPH_DEPTH
        nodes = nodes_behind(roots, None) if is_shallow else []
        if any(map(torch_internals.is_compiled, nodes)):
            recording.blind_spots.add("the inside of code under torch.compile")
        leaves = leaves_of(nodes)
        if backward.partial:
            leaves = tensors_in([args[1] if len(args) > 1 else kwargs.get("inputs")])
        backward.reached = {tracker.weight_of(leaf, site) for leaf in leaves if leaf.is_leaf}
        if not backward.partial and not is_shallow:
            backward.reached = weights_in(values)
        elif not backward.partial and any(value.is_a(Op.CUSTOM) for value in values):
            backward.reached |= {w for w in weights_in(values) if w.is_parameter}
        self._link_to_previous(backward)
        self._notice_silent_clearing()
        backward.met_old_gradients = any(
            w.pending and w.pending[0].applied for w in backward.reached
        )

        def find_overwritten(was_refused: bool) -> None:
            self._find_overwritten(backward, nodes or nodes_behind(roots), values, was_refused)

        unchecked = tracker.last_unchecked_write
        if unchecked is not None and unchecked.serial >= _start_of(values):
            find_overwritten(False)
            if not torch_internals.can_read_saved_tensors():
                recording.blind_spots.add(
                    "what a write before `backward()` did, in this old PyTorch"
                )
        hooks = []
        for node in nodes:
            if type(node).__name__.startswith(_NON_FINITE_GRADIENT_NODES):
                number = torch_internals.sequence_number(node)
                hooks.append(node.register_hook(partial(_check_node, backward, number, values)))
        numbers = self.numbers
        if fills_grad and numbers.window.begin_pass():
            hooks += numbers.attempt(numbers.batches.capture, backward, values, nodes) or []
        numbers.attempt(numbers.step_stats.find_stale_casts, backward, nodes)
        return partial(self._end, backward, hooks, find_overwritten)

    def _link_to_previous(self, backward: Backward) -> None:
        """Find this loss's previous pass: by its line, or by its call and its weights."""
        by_weights = backward.site, frozenset(w.name for w in backward.reached if w.is_parameter)
        keys = (backward.key, by_weights) if by_weights[1] else (backward.key,)
        backward.previous_index = max(self._last_index.get(key, -1) for key in keys)
        self._last_index.update(dict.fromkeys(keys, backward.index))

    def clear(self, weight: Weight, site: Site | None) -> None:
        """Note that a weight's `.grad` was cleared. `site` is None if we did not see the line."""
        if site is not None and weight.pending:
            weight.clearings += 1
            for backward in weight.pending:
                if weight not in backward.applied:
                    weight.erased.append((backward, site))
                    if not (backward.was_erased or backward.applied):
                        self.tracker.recording.wasted_passes[backward.key] += 1
                    backward.was_erased = True
        weight.pending.clear()

    def set_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        site = self.tracker.locator.here()
        weight = self.tracker.weight_of(tensor, site)
        self.clear(weight, site if grad is None else None)
        weight.gradients += grad is not None

    def zeroed(self, tensors: list[Tensor]) -> None:
        for tensor in filter(has_numbers, tensors):
            if weight := self._gradient_owners.get(tensor.data_ptr()):
                self.clear(weight, self.tracker.locator.here())

    def holds_a_gradient(self, tensors: list[Tensor]) -> bool:
        return any(has_numbers(t) and t.data_ptr() in self._gradient_owners for t in tensors[:1])

    def _notice_silent_clearing(self) -> None:
        for tensor, weight in self.tracker.live_weights():
            if weight.pending and weight in weight.pending[0].applied:
                grad = tensor.grad
                if grad is None or not has_numbers(grad) or not grad.any():
                    self.clear(weight, None)

    def _find_overwritten(
        self, backward: Backward, nodes: list[Node], values: list[Value], was_refused: bool
    ) -> None:
        """Find the saved tensors that were written to since the forward pass.

        If autograd refused the pass, the cause is a write that raised a version counter. If it did
        not, only a write that skipped the counter can have done harm.
        """
        found: dict[Write, Value] = {}
        start = _start_of(values)
        for node in nodes:
            number = torch_internals.sequence_number(node)
            for saved in filter(has_numbers, torch_internals.saved_tensors(node)):
                for write in self.tracker.writes.get(saved.untyped_storage().data_ptr(), ()):
                    could_harm = write.is_checked if was_refused else not write.is_checked
                    if could_harm and write.sequence > number and len(found) < MAX_OVERWRITTEN:
                        if write not in found and (was_refused or _was_read_before(write, values)):
                            found[write] = _maker(number, values)
                        break
        if was_refused and not found:  # too deep for the walk, so go by the recording alone
            for value, parent in ((v, p) for v in values for p in v.parents if p.weight):
                last = parent.weight.last_write if parent.weight else None
                if last and last.is_checked and last.serial >= value.serial:
                    found.setdefault(last, value)
        within = [(value, write) for write, value in found.items() if write.serial >= start]
        if was_refused and not within:  # the graph was built before the recording
            within = [(value, write) for write, value in found.items()]
        backward.overwritten = within[:MAX_OVERWRITTEN]

    def _end(
        self,
        backward: Backward,
        hooks: list[RemovableHandle],
        find_overwritten: Callable[[bool], None],
        error: BaseException | None,
    ) -> None:
        for hook in hooks:
            hook.remove()
        tracker, recording = self.tracker, self.tracker.recording
        for weight in backward.reached:
            weight.gradients += 1
        if isinstance(error, Exception):
            backward.error = str(error)
            if backward.found_modified:
                find_overwritten(True)
        elif error is None and backward.fills_grad:
            self._note_gradients(backward)
        unusual = (
            backward.error is not None,
            bool(backward.overwritten),
            backward.non_finite_gradient,
            backward.loss.non_finite_from is not None,
        )
        is_sampled = recording.should_keep((backward.key, unusual))
        if self._sampler.has_a_new_shape(backward) or is_sampled:
            self._keep(backward, is_failure=is_sampled and any(unusual))
        self.since_last_step = [*self.since_last_step[-MAX_PENDING:], backward]
        tracker.stepped_by_hand.clear()

    def _keep(self, backward: Backward, is_failure: bool) -> None:
        tracker = self.tracker
        if len(tracker.recording.passes) >= MAX_PASSES and not is_failure:
            tracker.leave_out(
                f"Over {MAX_PASSES:,} backward passes needed judging. Later ones are left out, "
                "unless they fail."
            )
            return
        backward.escapes = tuple(tracker.escapes.values())
        written = [write.value for _, write in backward.overwritten if write.value]
        tracker.keep(*backward.losses, *backward.seeds, *backward.escapes, *written)
        tracker.recording.passes.append(backward)
        self.networks.name_tensors()
        for tensor, value in tracker.live():
            source = value.parents[0].weight if value.is_a(Op.COPY) and value.parents else None
            if source in backward.reached and (number := single_number(tensor)) is not None:
                backward.copies[value] = number

    def _note_gradients(self, backward: Backward) -> None:
        for weight in backward.reached:
            weight.pending.append(backward)
            del weight.pending[1:-MAX_PENDING]
        grads = {w: t.grad for t, w in self.tracker.live_weights() if w.pending}
        readable = {w: grad for w, grad in grads.items() if grad is not None and has_numbers(grad)}
        self._gradient_owners = {grad.data_ptr(): weight for weight, grad in readable.items()}
        new = {weight: grad for weight, grad in readable.items() if weight in backward.reached}
        norm = backward.gradient_norm = total_norm(list(new.values()))
        backward.non_finite_gradient = not all_finite(list(new.values()), norm)
        self.numbers.step_stats.after_pass(backward)
        if backward.non_finite_gradient and self.tracker.recording.should_keep("spoiled"):
            backward.spoiled = {weight for weight, grad in new.items() if not all_finite([grad])}


def _start_of(graph: list[Value]) -> float:
    return min((v.serial for v in graph if v.attached and v.weight is None), default=math.inf)


def _was_read_before(write: Write, graph: list[Value]) -> bool:
    """Return True if the forward pass read the weight before this write to it."""
    if write.weight is None:
        return True
    earlier = graph_of(*(v for v in graph if v.serial <= write.serial and v.weight is None))
    return write.weight in weights_in(earlier)


def _maker(number: int, values: list[Value]) -> Value:
    """Return the value whose operation created the autograd node with this sequence number."""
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
