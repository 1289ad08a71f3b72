"""Chooses the backward passes that are kept for the rules, so that memory stays flat."""

from collections import defaultdict

from ..facts.graph import Backward, Value
from ..facts.walks import walk

MAX_PASSES = 1000
# Some faults show only between one pass and the next.
PASSES_AFTER_A_NEW_SHAPE = 2


class PassSampler:
    def __init__(self) -> None:
        self._parts: dict[object, set[tuple]] = defaultdict(set)
        self._owed: dict[object, int] = {}

    def has_a_new_shape(self, backward: Backward) -> bool:
        """Return True if this loss's graph has a new part, or had one in the last two passes."""

        def onward(value: Value) -> tuple[Value, ...]:
            is_recent = value.passes_before > backward.previous_index
            is_a_target = value.learned and value.call is None and value.is_float and is_recent
            return value.parents if value.attached or is_a_target else ()

        parts = {_part(value) for value in walk(backward.losses, onward) if value.weight is None}
        known, owed = self._parts[backward.key], self._owed.get(backward.key, 0)
        if not parts <= known:
            known |= parts
            owed = PASSES_AFTER_A_NEW_SHAPE + 1
        self._owed[backward.key] = max(0, owed - 1)
        return owed > 0


def _part(value: Value) -> tuple[object, ...]:
    operands = map(_as_an_operand, value.parents[:3])
    return value.site, value.op, value.attached, len(value.shape), 1 in value.shape, *operands


def _as_an_operand(value: Value) -> tuple[object, ...]:
    if value.weight is None:
        return value.site, len(value.shape)
    # A layer that replaces another during the run has the same name, and is in no optimizer.
    return value.weight.name, value.update > 0 and not value.weight.optimizers
