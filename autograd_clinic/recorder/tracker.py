"""Which recorded value each live tensor holds."""

import math
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node

from autograd_clinic.facts import torch_internals
from autograd_clinic.facts.operations import Op, Operation, named
from autograd_clinic.facts.recording import Call, Recording, Value, Weight, Write
from autograd_clinic.facts.sites import Site
from autograd_clinic.facts.walks import walk
from autograd_clinic.recorder.locator import Locator

# A value forgets its parents after this many updates, or this many later values, unless it is kept.
HISTORY_UPDATES, HISTORY_VALUES = 3, 50_000
RECENT_ENTRIES = 2048


class _Entry(weakref.ref):
    __slots__ = ("key", "value")
    key: int
    value: Value


def tensors_in(items: Iterable[Any]) -> list[Tensor]:
    found = []
    for item in items:
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, (list, tuple)) and item and not isinstance(item[0], (int, float)):
            found += tensors_in(item)
    return found


def nodes_behind(tensors: Iterable[Tensor]) -> list[Node]:
    """Autograd's own graph."""
    nodes = list(dict.fromkeys(t.grad_fn for t in tensors if t.grad_fn is not None))
    seen = set(nodes)
    for node in nodes:
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                nodes.append(following)
    return nodes


def leaves_of(nodes: list[Node]) -> list[Tensor]:
    return [node.variable for node in nodes if hasattr(node, "variable")]


def has_numbers(tensor: Tensor) -> bool:
    """Whether the tensor is an ordinary block of memory that can be read."""
    is_dense = tensor.layout is torch.strided and not tensor.is_nested
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        return False  # a read would abort the capture of a CUDA graph
    return is_dense and not tensor.is_meta and tensor.numel() > 0


def bounds_of(tensor: Tensor) -> tuple[float, float]:
    low, high = tensor.detach().aminmax()
    return low.item(), high.item()


def remember(table: OrderedDict, key: object, item: object) -> None:
    table[key] = item
    table.move_to_end(key)
    if len(table) > RECENT_ENTRIES:
        table.popitem(last=False)


class Tracker:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.locator = Locator()
        self.call: Call | None = None
        # Numbers that left PyTorch, so that a tensor made from them can be traced back.
        self.escaped_numbers: OrderedDict[float, Value] = OrderedDict()
        self.escapes: dict[Site, Value] = {}
        self.writes: OrderedDict[int, deque[Write]] = OrderedDict()
        self.last_write_sequence = -1
        self.last_nan: Value | None = None
        self._entries: dict[int, _Entry] = {}
        self._weights: dict[int, _Entry] = {}
        self._history: deque[Value] = deque()
        self._serial = 0

    def make(
        self,
        tensor: Tensor,
        op: Operation,
        site: Site,
        via: str,
        parents: tuple[Value, ...],
        attached: bool,
    ) -> Value:
        update = oldest = self.recording.update
        learned = False
        for parent in parents:
            learned = learned or parent.learned
            if attached and parent.attached and parent.weight is None:
                oldest = min(oldest, parent.oldest_update)
        self._serial += 1
        shape = () if tensor.is_nested else tensor.shape
        value = Value(
            op, site, via, parents, shape, tensor.dtype, attached, self.call,
            self._serial, update, self.recording.pass_count, oldest, learned,
        )  # fmt: skip
        if attached:
            value.sequence = torch_internals.next_sequence_number()
        if parents:
            self._history.append(value)
            if len(self._history) > HISTORY_VALUES:
                self._forget_oldest()
        return value

    def bind(self, tensor: Tensor, value: Value) -> Value:
        entry = self._entries.get(id(tensor))
        if entry is None:
            entry = _Entry(tensor, self._on_death)
            entry.key = id(tensor)
            self._entries[entry.key] = entry
        entry.value = value
        return value

    def known(self, tensor: Tensor) -> Value | None:
        entry = self._entries.get(id(tensor))
        return None if entry is None else entry.value

    def value_of(self, tensor: Tensor, site: Site) -> Value:
        entry = self._entries.get(id(tensor))
        if entry is None:
            return self._meet(tensor, site, None)
        value = entry.value
        if value.attached == tensor.requires_grad:
            return value
        if value.weight is not None:  # frozen or thawed since it was last seen
            return self._leaf(tensor, site, value.weight, value.parents)
        base = torch_internals.view_base(tensor)
        if base is not None and base.requires_grad and base.is_leaf:
            return value  # a view taken under no_grad says requires_grad, but has no graph
        return self._meet(tensor, site, value)

    def weight_of(self, tensor: Tensor, site: Site) -> Weight:
        value = self.value_of(tensor, site)
        if value.weight is None:
            value = self._leaf(tensor, site, None, ())
        assert value.weight is not None
        return value.weight

    def live(self) -> Iterator[tuple[Tensor, Value]]:
        return self._alive(self._entries)

    def live_weights(self) -> Iterator[tuple[Tensor, Weight]]:
        return ((t, v.weight) for t, v in self._alive(self._weights) if v.weight is not None)

    def measure(self, tensor: Tensor, value: Value) -> None:
        """Note the value's range and, if it is not finite, where that began."""
        if not has_numbers(tensor):
            return
        low, high = value.bounds = bounds_of(tensor)
        if math.isfinite(low) and math.isfinite(high):
            return
        spoiled = [p for p in value.parents if p.non_finite_from is not None]
        source = next((p for p in spoiled if p.is_nan), spoiled[0] if spoiled else None)
        origin = None if source is None else source.non_finite_from
        # An infinite constant, such as a mask, is harmless until something makes a NaN of it.
        if origin is None or (value.is_nan and not origin.is_nan and _is_constant(origin)):
            origin = value
        value.non_finite_from = origin
        if value.is_nan:
            self.last_nan = value

    def note_write(self, tensor: Tensor, write: Write) -> None:
        if has_numbers(tensor):
            address = tensor.untyped_storage().data_ptr()
            earlier = self.writes.get(address) or deque(maxlen=3)
            earlier.append(write)
            remember(self.writes, address, earlier)
            self.last_write_sequence = write.sequence

    def keep(self, *values: Value) -> None:
        """Save these values' history for the rules."""
        for value in walk(values, lambda v: () if v.kept else v.parents):
            value.kept = True

    def forget_old_values(self) -> None:
        while self._history and self._history[0].update < self.recording.update - HISTORY_UPDATES:
            self._forget_oldest()

    def clear(self) -> None:
        for table in (self._entries, self._weights, self._history, self.writes):
            table.clear()
        self.escaped_numbers.clear()

    def _forget_oldest(self) -> None:
        value = self._history.popleft()
        if not value.kept:
            value.parents = ()

    def _on_death(self, entry: _Entry) -> None:
        self._entries.pop(entry.key, None)
        self._weights.pop(entry.key, None)

    @staticmethod
    def _alive(entries: dict[int, _Entry]) -> Iterator[tuple[Tensor, Value]]:
        for entry in list(entries.values()):
            if (tensor := entry()) is not None:
                yield tensor, entry.value

    def _meet(self, tensor: Tensor, site: Site, before: Value | None) -> Value:
        """Account for a tensor that was made, or joined a graph, out of the recorder's sight."""
        if tensor.grad_fn is not None:
            if before is None:
                leaves = leaves_of(nodes_behind([tensor]))
                parents = tuple(self.value_of(leaf, site) for leaf in leaves)
                value = self.make(tensor, named("unseen"), site, "", parents, True)
            else:  # a custom autograd.Function, whose forward ran with gradients off
                inside = walk([before], lambda v: () if v.attached else v.parents)
                parents = tuple(v for v in inside if v.attached)
                value = self.make(tensor, named("custom"), before.site, "", parents, True)
            if value.is_float:
                self.measure(tensor, value)
            return self.bind(tensor, value)
        if isinstance(tensor, nn.Parameter):
            return self._leaf(tensor, site, None, ())
        if before is None:
            before = self.from_outside(tensor, named("data_in"), site, "")
        return self.settle(tensor, before)

    def settle(self, tensor: Tensor, value: Value) -> Value:
        """Bind a tensor that has no graph, as a new leaf if it asks for a gradient."""
        if tensor.requires_grad:
            return self._leaf(tensor, value.site, None, (value,))
        if value.attached:
            value = self.make(tensor, named("detach"), value.site, "", (value,), False)
        return self.bind(tensor, value)

    def from_outside(self, tensor: Tensor, op: Operation, site: Site, via: str) -> Value:
        """A value for numbers from Python or NumPy, linked to where they left PyTorch, if seen."""
        readable = has_numbers(tensor)
        head = tensor.detach().reshape(-1)[:32].tolist() if readable else []
        sources = [self.escaped_numbers[x] for x in head if x in self.escaped_numbers]
        parents = tuple(dict.fromkeys(sources))
        value = self.make(tensor, named("rewrap") if parents else op, site, via, parents, False)
        value.fingerprint = hash(tuple(head))
        if value.is_float:
            self.measure(tensor, value)
        return value

    def _leaf(
        self, tensor: Tensor, site: Site, weight: Weight | None, parents: tuple[Value, ...]
    ) -> Value:
        value = self.make(tensor, named("leaf"), site, "", parents, tensor.requires_grad)
        value.weight = weight or Weight("", isinstance(tensor, nn.Parameter))
        value.learned = True
        if parents:
            value.bounds, value.non_finite_from = parents[0].bounds, parents[0].non_finite_from
        self.bind(tensor, value)
        self._weights[id(tensor)] = self._entries[id(tensor)]
        return value


def _is_constant(origin: Value) -> bool:
    """Whether an infinity was put there on purpose, rather than computed."""
    return origin.op.fills or (origin.is_a(Op.LOG) and not origin.learned)
