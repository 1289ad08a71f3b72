"""Maps each live tensor to its recorded `Value`, and forgets old values to keep memory flat."""

import math
import sys
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..facts import torch_internals
from ..facts.graph import Call, Value, Weight, Write
from ..facts.operations import Op, Operation, named
from ..facts.recording import Recording
from ..facts.sites import Site
from ..facts.walks import graph_of, walk, weights_in
from .locator import Locator
from .nodes import leaves_of, nodes_behind

# A value forgets its parents after this many updates, unless it is kept.
HISTORY_UPDATES = 3
# It also does once this many later values are in use.
MAX_VALUES = 1_000_000
RECENT_ENTRIES = 2048
# After this many tensors from one line of compiled code, the next have the same weights.
MAX_WALKS_PER_LINE = 16


class TensorRef(weakref.ref):
    """A weak reference to a tensor, with its value. `as_weight` keeps a second one alive."""

    __slots__ = ("as_weight", "value")
    as_weight: "TensorRef"
    value: Value


def _entry_that_leaves(table: dict[int, TensorRef], tensor: Tensor) -> TensorRef:
    """Make a reference that removes itself from `table` when its tensor is freed.

    Its callback runs no Python code, because a Ctrl-C that lands in a callback is lost.
    """
    return TensorRef(tensor, partial(table.pop, id(tensor)))


def tensors_in(items: Iterable[Any]) -> list[Tensor]:
    found = []
    for item in items:
        if isinstance(item, Tensor):
            found.append(item)
        elif isinstance(item, (list, tuple)) and item and not isinstance(item[0], (int, float)):
            found += tensors_in(item)
    return found


def parameters_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]


def has_numbers(tensor: Tensor) -> bool:
    """Return True if the tensor is an ordinary block of memory that we may read."""
    is_dense = tensor.layout is torch.strided and not tensor.is_nested
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():
        return False  # a read would abort the capture of a CUDA graph
    if torch_internals.is_dispatched_in_python(tensor):
        return False  # it may be fake, or our operations would be counted as the user's
    return is_dense and not tensor.is_meta and tensor.numel() > 0


def bounds_of(tensor: Tensor) -> tuple[float, float]:
    low, high = tensor.detach().aminmax()
    return low.item(), high.item()


def single_number(tensor: Tensor) -> float | None:
    is_one = tensor.numel() == 1 and tensor.is_floating_point() and has_numbers(tensor)
    return tensor.item() if is_one else None


def remember(table: OrderedDict, key: object, item: object) -> None:
    table[key] = item
    table.move_to_end(key)
    if len(table) > RECENT_ENTRIES:
        table.popitem(last=False)


class Tracker:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.locator = Locator(recording.files)
        self.call: Call | None = None
        # Numbers that left PyTorch, so that a tensor made from them can be traced back.
        self.escaped_numbers: OrderedDict[float, Value] = OrderedDict()
        self.escapes: dict[Site, Value] = {}
        self.writes: OrderedDict[int, deque[Write]] = OrderedDict()
        self.last_unchecked_write: Write | None = None
        self.stepped_by_hand: set[Weight] = set()
        self.last_nan: Value | None = None
        self._entries: dict[int, TensorRef] = {}
        self._weights: dict[int, TensorRef] = {}
        self._history: deque[weakref.ref[Value]] = deque()
        self._next_pruning = MAX_VALUES // 20
        self._walks: dict[Site, tuple[int, tuple[Value, ...]]] = {}
        self.serial = 0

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
        learned, depth = False, 0
        for parent in parents:
            learned = learned or parent.learned
            if attached and parent.attached and parent.weight is None:
                oldest = min(oldest, parent.oldest_update)
                depth = max(depth, parent.depth + 1)
        self.serial += 1
        shape = () if tensor.is_nested else tensor.shape
        value = Value(
            op, site, via, parents, shape, tensor.dtype, attached, self.call,
            self.serial, update, self.recording.pass_count, oldest, learned, depth,
        )  # fmt: skip
        if attached:
            value.sequence = torch_internals.next_sequence_number()
        if parents:
            self._history.append(weakref.ref(value))
            if len(self._history) > self._next_pruning:
                self._prune_history()
        return value

    def bind(self, tensor: Tensor, value: Value) -> Value:
        entry = self._entries.get(id(tensor))
        if entry is None:
            entry = self._entries[id(tensor)] = _entry_that_leaves(self._entries, tensor)
        entry.value = value
        return value

    def known(self, tensor: Tensor) -> Value | None:
        entry = self._entries.get(id(tensor))
        return None if entry is None else entry.value

    def entry_of(self, tensor: Tensor) -> TensorRef:
        return self._entries[id(tensor)]

    @property
    def weight_count(self) -> int:
        return len(self._weights)

    def value_of(self, tensor: Tensor, site: Site) -> Value:
        """Return the tensor's value. Make one if the tensor is new, or `requires_grad` changed."""
        entry = self._entries.get(id(tensor))
        if entry is None:
            return self._add_unknown(tensor, site, None)
        value = entry.value
        if value.attached == tensor.requires_grad:
            return value
        if value.weight is not None:  # frozen or thawed since it was last seen
            return self._leaf(tensor, site, value.weight, value.parents)
        base = torch_internals.view_base(tensor)
        if base is not None and base.requires_grad and tensor.is_leaf:
            return value  # a view taken under no_grad says requires_grad, but has no graph
        return self._add_unknown(tensor, site, value)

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
        if write.weight is not None:
            write.weight.last_write = write
        if has_numbers(tensor):
            address = tensor.untyped_storage().data_ptr()
            earlier = self.writes.get(address) or deque(maxlen=3)
            earlier.append(write)
            remember(self.writes, address, earlier)
            if not write.is_checked:
                self.last_unchecked_write = write

    def keep(self, *values: Value) -> int:
        """Never forget these values or their ancestors. Return how many that is."""
        history = walk(values, lambda v: () if v.kept else v.parents)
        for value in history:
            value.kept = True
        return len(history)

    def leave_out(self, sentence: str) -> None:
        """Note that a size limit was passed, and tell the user at once."""
        if sentence not in self.recording.left_out:
            self.recording.left_out.append(sentence)
            print(f"autograd_clinic: {sentence}", file=sys.stderr, flush=True)

    def begin_pass(self) -> None:
        self._walks.clear()

    def forget_old_values(self) -> None:
        oldest = self.recording.update - HISTORY_UPDATES
        while self._history and ((value := self._history[0]()) is None or value.update < oldest):
            self._forget_oldest()

    def clear(self) -> None:
        for table in (self._entries, self._weights, self._history, self.writes, self._walks):
            table.clear()
        self.escaped_numbers.clear()

    def _prune_history(self) -> None:
        self._history = deque(ref for ref in self._history if (v := ref()) and not v.kept)
        if len(self._history) > MAX_VALUES:
            values = [value for ref in self._history if (value := ref())]
            old, rest = values[: -MAX_VALUES // 2], values[-MAX_VALUES // 2 :]
            # A long warm-up repeats the same lines with no graph, and loses nothing by this.
            repeated = {value.site for value in rest}
            if any(v.attached or (v.site not in repeated and _leaves_a_graph(v)) for v in old):
                self.leave_out(
                    f"Over {MAX_VALUES:,} linked operations ran within {HISTORY_UPDATES} updates. "
                    "The oldest are left out, and a fault among them will be missed."
                )
            for _ in old:
                self._forget_oldest()
        self._next_pruning = min(2 * len(self._history), MAX_VALUES) + MAX_VALUES // 20

    def _forget_oldest(self) -> None:
        value = self._history.popleft()()
        if value is not None and not value.kept:
            value.parents = ()

    @staticmethod
    def _alive(entries: dict[int, TensorRef]) -> Iterator[tuple[Tensor, Value]]:
        for entry in list(entries.values()):
            if (tensor := entry()) is not None:
                yield tensor, entry.value

    def _add_unknown(self, tensor: Tensor, site: Site, before: Value | None) -> Value:
        """Make a value for a tensor that was created, or given a graph, out of our sight."""
        if not tensor.is_leaf:
            if before is None:
                value = self._unseen(tensor, site)
            else:  # a custom autograd.Function, whose forward ran with gradients off
                inside = walk([before], lambda v: () if v.attached else v.parents)
                parents = tuple(v for v in inside if v.attached)
                # A kernel inside it may have read inputs out of our sight.
                if self._walks.get(site, (0,))[0] < MAX_WALKS_PER_LINE:
                    whole = self._unseen(tensor, site)
                    if not weights_in(whole.parents) <= weights_in(graph_of(*parents)):
                        parents += (whole,)
                value = self.make(tensor, named("custom"), before.site, "", parents, True)
            if value.is_float:
                self.measure(tensor, value)
            return self.bind(tensor, value)
        if isinstance(tensor, nn.Parameter):
            return self._leaf(tensor, site, None, ())
        if before is None:
            before = self.from_outside(tensor, named("data_in"), site, "")
        return self.bind_without_graph(tensor, before)

    def _unseen(self, tensor: Tensor, site: Site) -> Value:
        count, parents = self._walks.get(site, (0, ()))
        if count < MAX_WALKS_PER_LINE:
            parents = tuple(self.value_of(t, site) for t in leaves_of(nodes_behind([tensor])))
        self._walks[site] = count + 1, parents
        value = self.make(tensor, named("unseen"), site, "", parents, True)
        value.depth = count * 10  # it may be one step of a chain, of which nothing else is known
        return value

    def bind_without_graph(self, tensor: Tensor, value: Value) -> Value:
        """Bind a tensor that has no graph. If it requires a gradient, it is a new leaf."""
        if tensor.requires_grad:
            return self._leaf(tensor, value.site, None, (value,))
        if value.attached:
            value = self.make(tensor, named("detach"), value.site, "", (value,), False)
        return self.bind(tensor, value)

    def from_outside(self, tensor: Tensor, op: Operation, site: Site, via: str) -> Value:
        """Make a value for Python or NumPy data, linked to the tensor that it came from, if any."""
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
        entry = self._weights[id(tensor)] = self._entries[id(tensor)]
        entry.as_weight = _entry_that_leaves(self._weights, tensor)
        return value


def _leaves_a_graph(value: Value) -> bool:
    return any(p.attached and (p.weight is None or value.call) for p in value.parents)


def _is_constant(origin: Value) -> bool:
    """Return True if the infinity was written on purpose, as in a mask, and not computed."""
    return origin.op.fills or (origin.is_a(Op.LOG) and not origin.learned)
