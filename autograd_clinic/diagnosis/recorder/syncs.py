"""Records writes to weights that no optimizer made, and where their numbers came from."""

from collections import defaultdict

from torch import Tensor

from ..facts.graph import Network, Sync, Value, Weight, Write
from ..facts.operations import Op, named
from .names import names_of_holders
from .tracker import TensorRef, Tracker, has_numbers

MAX_EXPRESSION_LENGTH = 32


class SyncLog:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self._index: dict[int, dict[Weight, TensorRef]] = defaultdict(dict)
        self._indexed_at: object = None
        self._holders: dict[Network | None, list[list[str]]] = {}

    def written(self, target: Tensor, source: Tensor, write: Write) -> None:
        """Record a write to a weight, as a `Sync` if it read other weights or itself."""
        tracker, recording = self.tracker, self.tracker.recording
        value, weight = write.value, write.weight
        assert value is not None and weight is not None
        is_in_use = recording.pass_count and (weight.gradients or weight.read)
        if not (is_in_use or value.is_a(Op.OVERWRITE, Op.ADD, Op.BLEND)):
            return  # initialisation, also of a layer that is made later in the run
        weight.written_by_hand = weight.written_by_hand or recording.pass_count > 0
        if value.non_finite_from is not None and not recording.non_finite_writes:
            tracker.keep(value)
            recording.non_finite_writes.append(write)
        sources, has_data = _sources(value)
        if has_data and weight.gradients and not weight.optimizers:
            tracker.stepped_by_hand.add(weight)
        # Weights that are made anew for each update are told apart by their names.
        key = "sync", value.site, weight.name or (weight if weight.is_parameter else None)
        if not (has_numbers(target) and recording.should_keep(key)):
            return
        address = target.data_ptr()
        same = self._sharing(target, weight)
        if value.op is named("assign"):  # the target has just been pointed at the source
            is_its_own_source = len(same) > 1
        else:
            is_its_own_source = value.is_a(Op.OVERWRITE) and source.data_ptr() == address
        others = frozenset(() if is_its_own_source else sources).difference(same)
        blends_with_itself = sum(w in same for w in sources) > 1 and not (others or has_data)
        with_itself = is_its_own_source or blends_with_itself
        if with_itself or others:
            tracker.keep(value)
            if with_itself and weight.network not in self._holders:
                self._holders[weight.network] = names_of_holders(set(map(id, same.values())))
            holders = self._holders.get(weight.network, [])
            recording.syncs.append(
                Sync(value, weight, frozenset(same), others, with_itself, holders)
            )

    def _sharing(self, target: Tensor, weight: Weight) -> dict[Weight, Tensor]:
        """Return the weights that share the target's memory. The index is reused for speed."""
        tracker = self.tracker
        if self._indexed_at != (moment := (tracker.recording.pass_count, tracker.weight_count)):
            self._indexed_at = moment
            self._index.clear()
            for tensor, other in tracker.live_weights():
                if has_numbers(tensor):
                    self._index[tensor.data_ptr()][other] = tracker.entry_of(tensor)
        here = self._index[target.data_ptr()]
        if (known := tracker.known(target)) is not None and known.weight is weight:
            here[weight] = tracker.entry_of(target)  # `.data = ...` has just moved it
        tensors = {other: entry() for other, entry in here.items()}
        return {
            w: t for w, t in tensors.items() if t is not None and t.data_ptr() == target.data_ptr()
        }


def _sources(value: Value) -> tuple[list[Weight], bool]:
    """Return the weights that a short expression read, and whether it read any other tensor."""
    weights, has_data, stack = [], False, list(value.parents)
    for _ in range(MAX_EXPRESSION_LENGTH):
        if not stack:
            break
        source = stack.pop()
        if source.weight is not None:
            weights.append(source.weight)
        elif source.parents:
            stack += source.parents
        elif source.shape:
            has_data = True
    return weights, has_data or bool(stack)
