"""Decides when a long run may be skimmed, and notices what makes it worth recording again.

Most updates repeat the ones before them, and are never judged. While it skims, the recorder only
looks out for a call that it has not recorded, a number that is not finite, and a new graph.
"""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from autograd_clinic.facts.recording import Recording
from autograd_clinic.recorder.backward import all_finite
from autograd_clinic.recorder.nodes import leaves_of, nodes_behind
from autograd_clinic.recorder.tracker import has_numbers
from autograd_clinic.recorder.window import Window

FIRST_UPDATES, FIRST_ROWS, FIRST_ROLLOUTS = 6, 1024, 3
# Each later spell of recording lasts this long, and begins this many times as far into the run.
LATER_UPDATES, SPACING = 3, 4
MOST_EVENTS = 50_000


class Skimmer:
    def __init__(self, recording: Recording, window: Window) -> None:
        self.recording, self.window = recording, window
        self.seen: set[Hashable] = set()  # calls, switches of grad mode, and graphs
        self._until_update, self._until_rollout = FIRST_UPDATES, FIRST_ROLLOUTS
        self._next_spell = 0

    def is_new(self, event: Hashable) -> bool:
        is_new = event not in self.seen
        if len(self.seen) < MOST_EVENTS:  # code that never repeats itself is never skimmed
            self.seen.add(event)
        return is_new

    def may_begin(self) -> bool:
        """Asked after each recorded step."""
        recording, window = self.recording, self.window
        if window.rollout < self._until_rollout and window.rollout and not window.is_closed:
            self._until_update = max(self._until_update, recording.update + 1)
        has_the_rows = window.rows >= FIRST_ROWS or not window.is_copying or not window.rollout
        # A loss that has had only zeros so far is a finding, unless it is seen to come alive.
        is_alive = all(live for _, live in recording.numbers.live_passes.values())
        self._next_spell = SPACING * recording.update
        return recording.update >= self._until_update and has_the_rows and is_alive

    def is_due(self) -> bool:
        return self.recording.update >= self._next_spell

    def end(self) -> None:
        self._until_update = self.recording.update + LATER_UPDATES
        self._until_rollout = self.window.rollout + 1


def shape_of_graph(roots: list[Tensor]) -> tuple[Hashable, list[Tensor]]:
    """What kinds of node lie behind a loss, with its weights."""
    nodes = nodes_behind(roots)
    weights = leaves_of(nodes)
    lasting = (id(weight) for weight in weights if isinstance(weight, torch.nn.Parameter))
    return (frozenset(map(type, nodes)), frozenset(lasting)), weights


def gradients_are_finite(weights: list[Tensor]) -> bool:
    return all_finite([weight.grad for weight in weights if weight.grad is not None])


def is_finite(result: Any) -> bool:
    if type(result) is not Tensor or not result.is_floating_point() or not has_numbers(result):
        return True
    total = result.detach().sum().item()
    return total - total == 0
