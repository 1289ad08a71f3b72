"""Turns each tensor operation into a recorded `Value`, linked to the values of its inputs."""

from typing import Any

import torch
from torch import Tensor

from ..facts import torch_internals
from ..facts.graph import Value, Write
from ..facts.operations import ADDING, SHARING_MEMORY, Op, Operation, named
from ..facts.recording import Failure
from ..facts.sites import Site
from .calls import Effect, Function
from .numbers import NumberLog
from .step_stats import LOW_PRECISION
from .syncs import SyncLog
from .tracker import Tracker, has_numbers, remember, tensors_in

_SETITEM, _DETACH, _DATA = named("setitem"), named("detach"), named("data")
_BATCH_NORM = named("batch_norm")
_WITH_A_NUMBER = (*ADDING, Op.MULTIPLY, Op.DIVIDE, Op.MAGNITUDE, Op.COMPARE, Op.CONSTANT)
Arguments = tuple[tuple, dict[str, Any]]

SHORT_ARRAY = 32


class ForwardLog:
    def __init__(self, tracker: Tracker, syncs: SyncLog, numbers: NumberLog) -> None:
        self.tracker, self.syncs, self.numbers = tracker, syncs, numbers
        self.grad_disabled_at: Site | None = None
        self._about_to_change: tuple[int, Value] | None = None

    def record(
        self, function: Function, args: tuple, kwargs: dict[str, Any], result: Any, sequence: int
    ) -> None:
        """Record an operation that has just run. `sequence` is autograd's counter before it."""
        op, effect, tracker = function.op, function.effect, self.tracker
        site, via = tracker.locator.locate(3)
        inputs = tensors_in((*args, *kwargs.values()) if kwargs else args)
        if kwargs and isinstance(kwargs.get("out"), Tensor):
            self._write(op, kwargs["out"], inputs[:-1], site, via, sequence)
        elif effect is Effect.COMPUTES and not (kwargs and kwargs.get("inplace")):
            outputs = [result] if isinstance(result, Tensor) else tensors_in([result])
            if outputs:
                self.results(op, inputs, outputs, site, via, (args, kwargs))
        elif effect is Effect.ESCAPES:
            self._escape(op, inputs[0], result, site, via)
        elif effect is Effect.BROADCASTS:
            parents = self._read(op, inputs, site)
            for output, parent, other in zip(result, parents, parents[::-1]):
                if tracker.known(output) is None:
                    value = self._result(output, op, site, via, (parent,))
                    value.broadcast_with = other
                    if self.numbers.window.is_copying:
                        self.numbers.note(value, output, [], ((), {}))
        elif effect is Effect.WRITES_LISTS:
            lists = [tensors for tensors in args if isinstance(tensors, (list, tuple))]
            for row in zip(*lists):
                self._write(op, row[0], tensors_in(row), site, via, sequence, (row, kwargs))
        elif effect is Effect.SETS_DATA:
            if not via.startswith("Module."):  # Module.to reassigns every weight to itself
                self._write(named("assign"), args[0], inputs, site, via, None)
            elif args[0].dtype in LOW_PRECISION:
                tracker.recording.numbers.lowered_at = tracker.recording.numbers.lowered_at or site
        elif effect is Effect.SETS_REQUIRES_GRAD:
            before = tracker.known(args[0])
            value = tracker.value_of(args[0], site)
            if value is not before:
                value.site = site
            if value.weight is not None and not value.attached:
                value.weight.frozen_at = site
        elif inputs:
            self._write(op, inputs[0], inputs, site, via, sequence, (args, kwargs))

    def before_write(self, target: object) -> None:
        """Look the target up before an in-place write, which could give it a graph."""
        if isinstance(target, Tensor) and (target.requires_grad or torch.is_grad_enabled()):
            site = self.tracker.locator.here()
            self._about_to_change = id(target), self.tracker.value_of(target, site)

    def results(
        self,
        op: Operation,
        inputs: list[Tensor],
        outputs: list[Tensor],
        site: Site,
        via: str,
        arguments: Arguments = ((), {}),
    ) -> None:
        tracker = self.tracker
        parents = self._read(op, inputs, site)
        number = _number(op, arguments[0])
        # As in `loss + other_loss.item()`.
        if number is not None and op.family is Op.ADD and number in tracker.escaped_numbers:
            parents += (tracker.escaped_numbers[number],)
        for output in outputs:
            if tracker.known(output) is not None and op is not _DETACH:
                continue  # a no-op, such as .to() on the same device, returns its input
            value = self._result(output, op, site, via, parents)
            value.number = number
            _note_options(value, arguments)
            if not self.numbers.window.is_closed:
                self.numbers.note(value, output, inputs, arguments)
            if op is _BATCH_NORM:  # always, because the first sync can come late
                variance = arguments[0][2:3]
                self.numbers.attempt(self.numbers.batches.note_batch_norm, value, *variance)

    def record_failure(self, args: tuple, kwargs: dict[str, Any]) -> None:
        tracker = self.tracker
        site = tracker.locator.here()
        inputs = tensors_in((*args, *kwargs.values()))
        values = [tracker.value_of(tensor, site) for tensor in inputs]
        inference = tuple(v for t, v in zip(inputs, values) if t.is_inference())
        nan = next((value for value in values if value.is_nan), None)
        if (inference or nan) and tracker.recording.should_keep(("failure", site)):
            tracker.keep(*values)
            tracker.recording.failures.append(Failure(site, inference, nan))

    def _read(self, op: Operation, inputs: list[Tensor], site: Site) -> tuple[Value, ...]:
        if op.template is not None:
            inputs = inputs[1:] if op.template == "first" else inputs[:1]
        parents = []
        for tensor in inputs:
            value = self.tracker.value_of(tensor, site)
            if value.weight is not None and op.family is not Op.DETACH:
                value.weight.read = True
            parents.append(value)
        return tuple(parents)

    def _result(
        self, tensor: Tensor, op: Operation, site: Site, via: str, parents: tuple[Value, ...]
    ) -> Value:
        tracker, grad_enabled = self.tracker, torch.is_grad_enabled()
        if not parents and op.family is Op.REWRAP:
            value = tracker.from_outside(tensor, op, site, via)
        else:
            attached = grad_enabled and not tensor.is_leaf
            value = tracker.make(tensor, op, site, via, parents, attached)
            self._measure(tensor, value)
        if not grad_enabled:
            value.grad_disabled_at = self.grad_disabled_at
            if self.grad_disabled_at is None and torch_internals.is_in_custom_function():
                value.checkpoint = tracker.locator.locate_checkpoint()
        if tensor.requires_grad and not value.attached and (grad_enabled or not parents):
            tracker.bind_without_graph(tensor, value)
        else:
            tracker.bind(tensor, value)
        return value

    def _measure(self, tensor: Tensor, value: Value) -> None:
        op = value.op
        if op.finite:
            for parent in value.parents:
                if parent.non_finite_from is not None:
                    break
            else:
                return
        elif op.family is Op.UNLISTED:
            self.tracker.recording.unlisted.add(op.name)
        if value.dtype.is_floating_point and op.family is not Op.UNINITIALISED:
            self.tracker.measure(tensor, value)

    def _write(
        self,
        op: Operation,
        target: Tensor,
        inputs: list[Tensor],
        site: Site,
        via: str,
        sequence: int | None,
        arguments: Arguments = ((), {}),
    ) -> None:
        """Record an in-place write. `sequence` is None for `.data = x`, which destroys nothing."""
        tracker = self.tracker
        noted, self._about_to_change = self._about_to_change, None
        before = noted[1] if noted and noted[0] == id(target) else tracker.value_of(target, site)
        read = inputs[1:] if op.template == "first" else inputs
        parents = tuple(before if t is target else tracker.value_of(t, site) for t in read)
        is_tracked = target.requires_grad if torch.is_grad_enabled() else before.attached
        value = tracker.make(target, op, site, via, parents, is_tracked and before.weight is None)
        value.number = _number(op, arguments[0])
        _note_options(value, arguments)
        if not torch.is_grad_enabled():
            value.grad_disabled_at = self.grad_disabled_at
        if op is _SETITEM and value.is_float:
            _inherit_non_finite(value)
        else:
            self._measure(target, value)
        memory = _memory_of(before)
        weight = memory[-1].weight
        is_checked = not any(v.op is _DATA for v in memory)  # `.data` counts versions by itself
        write = Write(site, sequence or 0, value.serial, is_checked, None, weight, value)
        if sequence is not None:
            # A custom function gets its node before it runs, and saves its tensors after.
            write.sequence -= torch_internals.is_in_custom_function()
            tracker.note_write(target, write)
        if weight is not None:
            self.syncs.written(target, inputs[-1], write)
            return
        tracker.bind(target, value)
        if self.numbers.window.is_copying:
            self.numbers.note(value, target, inputs, arguments)
        base = torch_internals.view_base(target)
        if base is not None and (whole := tracker.known(base)) and whole.weight is None:
            changed = tracker.make(base, _SETITEM, site, via, (whole, value), base.requires_grad)
            _inherit_non_finite(changed)
            tracker.bind(base, changed)

    def _escape(self, op: Operation, tensor: Tensor, result: Any, site: Site, via: str) -> None:
        tracker = self.tracker
        source = tracker.value_of(tensor, site)
        if not (source.learned and source.is_float and has_numbers(tensor)):
            return
        value = tracker.escapes[site] = tracker.make(tensor, op, site, via, (source,), False)
        # Any entry of a short array may be picked and brought back, as a Q-value is.
        count = SHORT_ARRAY if tensor.numel() <= SHORT_ARRAY else 1
        is_number = isinstance(result, float)
        for number in [result] if is_number else tensor.detach().reshape(-1)[:count].tolist():
            if number * 1024 % 1:  # round numbers turn up everywhere, and would link by chance
                remember(tracker.escaped_numbers, number, value)


def _inherit_non_finite(value: Value) -> None:
    """Mark a buffer by what was put into it. It may be too large to read, or empty."""
    spoiled = [parent for parent in value.parents if parent.non_finite_from is not None]
    if spoiled:
        value.bounds, value.non_finite_from = spoiled[-1].bounds, spoiled[-1].non_finite_from
    elif value.number is not None and not abs(value.number) < float("inf"):
        value.bounds, value.non_finite_from = (value.number, value.number), value


def _memory_of(value: Value) -> list[Value]:
    """Return the value and those that it shares memory with, by `.data`, `detach` or a view."""
    chain = [value]
    while value.weight is None and value.parents and value.op.family in SHARING_MEMORY:
        chain.append(value := value.parents[0])
    return chain


def _number(op: Operation, args: tuple) -> float | None:
    if op is _SETITEM:
        args = args[2:]
    elif op.family not in _WITH_A_NUMBER:
        return None
    for argument in args:
        if isinstance(argument, (int, float)):
            return argument
    return None


def _note_options(value: Value, arguments: Arguments) -> None:
    args, kwargs = arguments
    family = value.op.family
    if family is Op.SOFTMAX or family is Op.LOG_SOFTMAX:
        value.dim = args[1] if len(args) > 1 else kwargs.get("dim")
    elif kwargs and family in ADDING and isinstance(kwargs.get("alpha"), (int, float)):
        value.scale = kwargs["alpha"]
