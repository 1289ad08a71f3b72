"""Copies each batch that enters a network, and the small per-row results that come out.

A value's `batch` says that its row i was computed from row i of that input. The rules use this to
match a row of the loss with a step of the environment.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import Node
from torch.utils.hooks import RemovableHandle

from ..facts import torch_internals
from ..facts.graph import Array, Backward, NetworkInput, NetworkOutput, Value, Weight
from ..facts.numbers import CapturedPass
from ..facts.operations import LAYERS, Op, named
from ..facts.sites import Site
from ..facts.walks import nearest_ancestors, walk
from .arrays import as_rows, copy_of, is_readable
from .copy_window import CopyWindow
from .tracker import Tracker

MAX_NUMBERS, MAX_COLUMNS, MAX_ROWS, MAX_OUTPUTS = 2**19, 32, 2**17, 64
_EMBEDDING, _GETITEM = named("embedding"), named("getitem")
_IMAGE_DIMENSIONS = {named("conv1d"): 2, named("conv2d"): 3, named("conv3d"): 4}
_OTHER_LAYERS = {*_IMAGE_DIMENSIONS, *map(named, ("attention", "layer_norm", "batch_norm"))}
_REORDERING = set(map(named, ("t", "T", "mT", "transpose", "swapaxes", "permute", "movedim")))
_REORDERING |= set(map(named, ("sort", "masked_select", "setitem")))
_RESCALING = (Op.COPY, Op.VIEW, Op.SUBTRACT, Op.ADD, Op.MULTIPLY, Op.DIVIDE, Op.CLAMP)
CHOOSING = (named("argmax"), named("argmin"))
_LIMITS = {named("tanh"): (0.0, 0.99), named("sigmoid"): (0.5, 0.495)}  # the middle, and how far


class NetworkInputLog:
    def __init__(self, tracker: Tracker, window: CopyWindow) -> None:
        self.tracker, self.window, self.numbers = tracker, window, tracker.recording.numbers
        self.env_returned_at: Callable[[], int] = lambda: 0

    def note(self, value: Value, tensor: Tensor, inputs: list[Tensor], args: tuple) -> None:
        """After an operation, set the value's `batch`, and copy its numbers if they are few."""
        op = value.op
        if not value.is_float:
            batch = value.parents[0].batch if op in CHOOSING else None
            if batch and _keeps_rows(value, batch, args):
                self._read(value, tensor, batch, value.parents[0].layer)
            return
        is_a_layer = op.family in (*LAYERS, Op.RECURRENT) or op in _OTHER_LAYERS or op is _EMBEDDING
        if not (is_a_layer and self._through_a_layer(value, inputs)):
            self._inherit(value)
        if value.batch is not None and not _keeps_rows(value, value.batch, args):
            value.batch = _some_rows(value, args) if op is _GETITEM and value.attached else None
        if not _is_small(value):
            return
        if _only_rescales(value) and inputs and not value.learned:
            self._copy(value.parents[0], inputs[0])
        if value.batch is not None:
            self._read(value, tensor, value.batch, value.layer)
        elif value.attached or (tensor.numel() >= 8 and op is not named("setitem")):
            self._copy(value, tensor)
        if (value.batch or value.attached) and not is_a_layer and len(inputs) <= 3:
            for operand in inputs:
                parent = self.tracker.known(operand)
                if parent and parent.weight is None and parent.is_float and _is_small(parent):
                    self._copy(parent, operand)

    def note_batch_norm(self, value: Value, variance: Tensor | None) -> None:
        """In `train()` mode, the operation has just moved the running variance away from 1."""
        is_new = variance is not None and is_readable(variance) and bool((variance == 1).all())
        for weight in filter(None, (parent.weight for parent in value.parents)):
            self.numbers.new_statistics[weight] = value.serial if is_new else 0

    def capture(
        self, backward: Backward, values: list[Value], nodes: list[Node]
    ) -> list[RemovableHandle]:
        """Keep a pass that is about to run, and add hooks that copy its gradients."""
        writes = [w.last_write.serial for w in backward.reached if w.last_write and w.gradients]
        last_change = max(writes, default=-1)
        captured = CapturedPass(backward, self.tracker.serial, self.window.rollout, last_change)
        self.numbers.passes.append(captured)
        self.window.spend(0, self.tracker.keep(*backward.losses))
        rows: dict[Weight, int] = {}
        for batch in {value.batch for value in values if value.batch}:
            rows[batch.weight] = rows.get(batch.weight, 0) + len(batch.rows)
        self.window.captured(max(rows.values(), default=1))
        by_number = {torch_internals.sequence_number(node): node for node in nodes}
        return [
            node.register_prehook(partial(self._note_gradient, captured, value))
            for value in values
            if value.numbers is not None and (node := by_number.get(value.sequence - 1))
        ]

    def _note_gradient(self, captured: CapturedPass, value: Value, gradients: tuple) -> None:
        gradient = gradients[0]
        with torch_internals.unwatched():
            is_its_own = len(gradients) == 1 and gradient is not None
            if is_its_own and gradient.shape == value.shape and is_readable(gradient):
                captured.gradients[value] = copy_of(gradient)
                self.window.spend(4 * gradient.numel())

    def _inherit(self, value: Value) -> None:
        for parent in value.parents:
            if parent.layer is not None:
                value.layer = value.layer or parent.layer
                value.batch = value.batch or parent.batch
        if value.layer is not None and value.op.family is Op.JOIN:
            if any(parent.layer is None and parent.weight is None for parent in value.parents):
                value.layer = None  # data has joined, so the next layer takes a new batch
            is_side_by_side = value.layer and all(
                p.shape[:-1] == value.shape[:-1] != () for p in value.parents
            )
            if not is_side_by_side and any(p.batch is not value.batch for p in value.parents):
                value.batch = None

    def _through_a_layer(self, value: Value, inputs: list[Tensor]) -> bool:
        weights = [_weight_behind(parent) for parent in value.parents]
        if len(inputs) != len(weights) or None not in weights or not any(weights):
            return False
        weight = next(filter(None, weights))
        given, source = inputs[weights.index(None)], value.parents[weights.index(None)]
        value.layer, value.batch = weight, source.batch or _joined_rows(source)
        if source.layer is None and is_readable(given):
            value.batch = self._new_input(value, given, source, inputs[weights.index(weight)])
        return True

    def _new_input(
        self, value: Value, given: Tensor, source: Value, weights: Tensor
    ) -> NetworkInput | None:
        dimensions = 0 if value.op is _EMBEDDING else _IMAGE_DIMENSIONS.get(value.op, 1)
        item = given.shape[given.dim() - dimensions :]
        if given.numel() > MAX_ROWS * math.prod(item):
            self.numbers.limits_met.add(f"a batch of more than {MAX_ROWS:,} rows")
            return None
        if not is_readable(weights):
            return None
        assert value.layer is not None
        joined = [parent.batch for parent in source.parents if parent.batch]
        rows = raw = as_rows(copy_of(given).reshape(-1, *item))
        for earlier in walk([source], lambda v: v.parents[:1] if _only_rescales(v) else ()):
            if earlier.numbers is not None and earlier.numbers.size == rows.size:
                raw = earlier.numbers.reshape(rows.shape)
        batch = NetworkInput(
            rows=rows,
            raw=raw,
            origin=earlier.serial,
            site=value.call.outermost.site if value.call else value.site,
            serial=value.serial,
            update=value.update,
            weight=value.layer,
            checksum=weights.detach().flatten()[:4096].sum(dtype=torch.float32).item(),
            attached=value.attached,
            is_index=dimensions == 0,
            cast_at=_cast_line(source),
            earlier=next((old for old in joined if old.serial > self.env_returned_at()), None),
        )
        self.numbers.batches.append(batch)
        self.window.spend(batch.rows.nbytes)
        return batch

    def _copy(self, value: Value, tensor: Tensor) -> None:
        if value.numbers is None and is_readable(tensor):
            value.numbers = copy_of(tensor)
            self.window.spend(value.numbers.nbytes)

    def _read(
        self, value: Value, tensor: Tensor, batch: NetworkInput, layer: Weight | None
    ) -> None:
        self._copy(value, tensor)
        if value.numbers is None or layer is None or len(batch.outputs) >= MAX_OUTPUTS:
            return
        numbers = value.numbers.reshape(len(batch.rows), -1)
        if numbers.shape[1] <= MAX_COLUMNS:
            batch.outputs.append(NetworkOutput(numbers, value.op, value.site, value.serial, layer))
        if value.op in _LIMITS and len(numbers) >= 8:
            middle, reach = _LIMITS[value.op]
            share = float((abs(numbers - middle) > reach).mean())
            self.numbers.saturation[batch.site, value.op.name] = share


def _is_small(value: Value) -> bool:
    """Return True if the value is worth copying. A wide hidden layer's output is not."""
    shape = value.shape
    is_inside = value.is_a(*LAYERS, Op.ACTIVATION) or (value.learned and value.call is not None)
    is_hidden = is_inside and (len(shape) > 3 or (len(shape) > 1 and shape[-1] > MAX_COLUMNS))
    is_hidden |= value.is_a(*LAYERS, Op.ACTIVATION) and bool(shape) and shape[-1] > MAX_COLUMNS
    return math.prod(shape) <= MAX_NUMBERS and not is_hidden


def _only_rescales(value: Value) -> bool:
    """Return True if each number of the result comes from the same place in the first input."""
    size = math.prod(value.shape)
    is_as_large = bool(value.parents) and math.prod(value.parents[0].shape) == size
    return value.is_a(*_RESCALING) and is_as_large and value.op not in _REORDERING


def _weight_behind(value: Value) -> Weight | None:
    if value.weight is None and value.is_a(Op.VIEW) and value.parents:
        value = value.parents[0]
    weight = value.weight
    return weight if weight and (weight.is_parameter or weight.optimizers) else None


def _keeps_rows(value: Value, batch: NetworkInput, args: tuple) -> bool:
    count, size = len(batch.rows), 1
    if count == 1:
        return True
    if value.op in _REORDERING or value.is_a(Op.MOVE):
        return False
    if value.op is _GETITEM and not _indexes_every_row(args[1], count):
        return False
    return any((size := size * length) == count for length in value.shape)


def _some_rows(value: Value, args: tuple) -> NetworkInput | None:
    """For a slice such as `values[:-1]`, return the part of the input that it keeps."""
    batch, whole = value.batch, args[0]
    if batch is None or whole.numel() % len(batch.rows) or whole.numel() > MAX_NUMBERS:
        return None
    numbered = torch.arange(whole.numel(), device=whole.device).view(whole.shape)[args[1]]
    rows = (numbered.flatten() // (whole.numel() // len(batch.rows))).unique_consecutive().tolist()
    return _with_rows(batch, batch.rows[rows], batch.raw[rows]) if rows else None


def _joined_rows(source: Value) -> NetworkInput | None:
    """For stacked states of a recurrent network, return their inputs stacked likewise."""
    batches = [parent.batch for parent in source.parents if parent.batch]
    if not (source.is_a(Op.JOIN) and len(batches) == len(source.parents) == source.shape[0] > 1):
        return None
    are_alike = len({(batch.weight, batch.rows.shape) for batch in batches}) == 1
    if not are_alike or source.shape[1:] != source.parents[0].shape[1 - len(source.shape) :]:
        return None
    rows, raw = np.vstack([b.rows for b in batches]), np.vstack([b.raw for b in batches])
    return _with_rows(batches[0], rows, raw)


def _with_rows(batch: NetworkInput, rows: Array, raw: Array) -> NetworkInput:
    return replace(batch, rows=rows, raw=raw, earlier=None, outputs=[])


def _indexes_every_row(index: object, count: int) -> bool:
    first = index[0] if isinstance(index, tuple) and index else index
    if first is None or first is Ellipsis or isinstance(first, slice):
        return not isinstance(first, slice) or first.step in (None, 1)
    listed = first.tolist() if hasattr(first, "tolist") else first
    return isinstance(listed, (list, range)) and list(listed) == list(range(count))


def _cast_line(source: Value) -> Site | None:
    near = nearest_ancestors(source, 6)
    whole = [v for v in near if not v.is_float and v.shape[-1:] == source.shape[-1:]]
    return whole[-1].site if whole else None
