"""Records writes to weights that no optimizer made, and where their numbers came from."""

from torch import Tensor

from autograd_clinic.facts.operations import Op, named
from autograd_clinic.facts.recording import Sync, Value, Weight, Write
from autograd_clinic.recorder.tracker import Tracker, has_numbers

LONGEST_EXPRESSION = 32


class SyncLog:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker

    def written(self, target: Tensor, source: Tensor, write: Write) -> None:
        tracker, recording = self.tracker, self.tracker.recording
        value, weight = write.value, write.weight
        assert value is not None and weight is not None
        if not (recording.pass_count or value.is_a(Op.OVERWRITE, Op.ADD, Op.BLEND)):
            return  # initialisation
        weight.written_by_hand = weight.written_by_hand or recording.pass_count > 0
        if value.non_finite_from is not None and not recording.non_finite_writes:
            tracker.keep(value)
            recording.non_finite_writes.append(write)
        if not (has_numbers(target) and recording.should_keep(("sync", value.site, weight.name))):
            return
        address = target.data_ptr()
        same = {w for t, w in tracker.live_weights() if has_numbers(t) and t.data_ptr() == address}
        sources, has_data = _sources(value)
        if value.op is named("assign"):  # the target has just been pointed at the source
            is_its_own_source = len(same) > 1
        else:
            is_its_own_source = value.is_a(Op.OVERWRITE) and source.data_ptr() == address
        others = frozenset(() if is_its_own_source else sources) - same
        blends_with_itself = sum(w in same for w in sources) > 1 and not (others or has_data)
        with_itself = is_its_own_source or blends_with_itself
        if with_itself or others:
            tracker.keep(value)
            recording.syncs.append(Sync(value, weight, frozenset(same), others, with_itself))


def _sources(value: Value) -> tuple[list[Weight], bool]:
    """Each read of a weight in a short expression, and whether anything else went into it."""
    weights, has_data, stack = [], False, list(value.parents)
    for _ in range(LONGEST_EXPRESSION):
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
