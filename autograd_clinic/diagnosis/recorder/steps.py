"""Records optimizers and their steps."""

import gc
from collections import defaultdict

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..facts import torch_internals
from ..facts.graph import Optimizer, Value, Write
from ..facts.recording import LiveGraphs, Step
from ..facts.sites import UNKNOWN, Site
from ..facts.walks import graph_of
from .backward import BackwardLog, all_finite
from .networks import NetworkLog
from .pass_sampler import MAX_PASSES
from .tracker import Tracker, parameters_of, single_number

MAX_OPTIMIZERS = 256
# A line's tensors are worth a garbage collection once they span this many updates.
SUSPICIOUS_UPDATES = 3


class StepLog:
    def __init__(self, tracker: Tracker, networks: NetworkLog, passes: BackwardLog) -> None:
        self.tracker, self.networks, self.passes = tracker, networks, passes
        self._optimizers = WeakIdKeyDictionary()
        self._versions: dict[int, int] = {}
        self._steps_by_hand = self._next_count = 0
        self._collected = False

    def built(self, optimizer: torch.optim.Optimizer) -> None:
        self._record_of(optimizer, self.tracker.locator.here())

    def before_step(self, optimizer: torch.optim.Optimizer) -> None:
        self._versions = {id(t): torch_internals.version(t) for t in parameters_of(optimizer)}
        numbers = self.passes.numbers
        numbers.attempt(numbers.step_stats.before_step, optimizer)

    def notice_step_by_hand(self) -> bool:
        """Count a step if the code has changed the last pass's weights with no optimizer."""
        tracker, waiting = self.tracker, self.passes.since_last_step
        moved, tracker.stepped_by_hand = tracker.stepped_by_hand, set()
        if not (waiting and moved & waiting[-1].reached):
            return False
        for weight in moved:
            weight.applied = True
        for backward in waiting:
            backward.applied |= moved & backward.reached
        self.passes.since_last_step = []
        self._steps_by_hand += 1
        self._count_step(self._steps_by_hand, found_a_gradient=True)
        return True

    def stepped(self, optimizer: torch.optim.Optimizer, ran_closure: bool) -> None:
        tracker, recording = self.tracker, self.tracker.recording
        site = tracker.locator.here()
        facts = self._record_of(optimizer, None)
        if not facts.steps:
            facts.name = self.networks.name_tensors().get(id(optimizer), facts.name)
            facts.stepped_at = site
            facts.maximizes = all(group.get("maximize") for group in optimizer.param_groups)
        facts.steps += 1
        numbers = self.passes.numbers
        numbers.attempt(numbers.step_stats.stepped, optimizer, facts, site)

        step = Step(site, facts, {}, {}, [])
        sequence, moved = torch_internals.next_sequence_number(), []
        for tensor, weight in zip(parameters_of(optimizer), facts.weights):
            weight.trainable = tensor.requires_grad
            if weight.erased and not ran_closure:  # L-BFGS uses each gradient as it comes
                step.erased[weight] = tuple(weight.erased)
            if tensor.grad is not None:
                step.used[weight] = tuple(weight.pending)
                # A gradient that was zeroed in place is still there, but teaches nothing.
                weight.applied |= bool(weight.pending) or not weight.erased
                weight.erased.clear()
                before, after = self._versions.get(id(tensor)), torch_internals.version(tensor)
                write = Write(site, sequence, tracker.serial, before != after, facts, weight)
                write.versions = None if before is None else (before, after)
                for backward in weight.pending:
                    backward.applied.add(weight)
                    backward.writes.setdefault(weight, write)
                # Reading makes a GPU wait, and a layer's bias is of no interest by itself.
                if weight.network is None:
                    weight.number = single_number(tensor)
                tracker.note_write(tensor, write)
                moved.append(tensor)
        for backward in dict.fromkeys(b for used in step.used.values() for b in used):
            if facts in backward.applied_by:
                step.used_before.append(backward)
            else:
                backward.applied_by.append(facts)
        for backward in self.passes.since_last_step:
            backward.next_optimizer = facts
        self.passes.since_last_step = []
        used = frozenset(backward.key for passes in step.used.values() for backward in passes)
        erased = frozenset(where for lost in step.erased.values() for _, where in lost)
        sort = site, facts.built_at, facts.name, bool(step.used_before), used, erased
        if recording.should_keep(sort) and len(recording.steps) < MAX_PASSES:
            recording.steps.append(step)
        if not recording.non_finite_writes and not all_finite(moved):
            recording.non_finite_writes.append(Write(site, sequence, tracker.serial, True, facts))
        self._count_step(facts.steps, found_a_gradient=bool(moved))

    def _count_step(self, of_this_optimizer: int, found_a_gradient: bool) -> None:
        recording = self.tracker.recording
        recording.step_count += 1
        recording.empty_steps = 0 if found_a_gradient else recording.empty_steps + 1
        if found_a_gradient:
            recording.wasted_passes.clear()
        if of_this_optimizer > recording.update:
            self._count_live_graphs()
            recording.update = of_this_optimizer
            self.tracker.forget_old_values()

    def find_idle_optimizers(self) -> None:
        """Search the heap for optimizers that were built earlier and never stepped."""
        live = {id(tensor): weight for tensor, weight in self.tracker.live_weights()}
        all_held = all(weight.optimizers or not weight.gradients for weight in live.values())
        if all_held and self.tracker.recording.step_count:
            return
        for thing in gc.get_objects():
            is_an_optimizer = issubclass(type(thing), torch.optim.Optimizer)
            if not (is_an_optimizer and "param_groups" in vars(thing)):
                continue
            if any(id(tensor) in live for tensor in parameters_of(thing)):
                facts = self._record_of(thing, None)
                if not facts.steps:
                    facts.name = self.networks.name_tensors().get(id(thing), facts.name)

    def _record_of(self, optimizer: torch.optim.Optimizer, built_at: Site | None) -> Optimizer:
        facts = self._optimizers.get(optimizer)
        if facts is None:
            facts = self._optimizers[optimizer] = Optimizer(type(optimizer).__name__, built_at)
            if len(self.tracker.recording.optimizers) < MAX_OPTIMIZERS:
                self.tracker.recording.optimizers.append(facts)
        tensors = parameters_of(optimizer)
        facts.weights = [self.tracker.weight_of(t, built_at or UNKNOWN) for t in tensors]
        for tensor, weight in zip(tensors, facts.weights):
            weight.trainable = tensor.requires_grad
            if facts not in weight.optimizers:
                weight.optimizers = [*weight.optimizers[-7:], facts]
        return facts

    def _count_live_graphs(self) -> None:
        """Count the live tensors that hold a graph, for the rule on growing memory."""
        recording = self.tracker.recording
        if recording.update < self._next_count:
            return
        # Ever rarer, because counting takes time in proportion to the live tensors.
        self._next_count = recording.update + 1 + recording.update // 4
        counts = self._find_live_graphs()
        if not self._collected and any(p.updates >= SUSPICIOUS_UPDATES for p in counts.values()):
            self._collected = True
            gc.collect()
            counts = self._find_live_graphs()
        if len(recording.live_graph_counts) < 6:
            self.tracker.keep(*(live.newest for live in counts.values()))
        recording.live_graph_counts = [*recording.live_graph_counts[:7], counts]

    def _find_live_graphs(self) -> dict[tuple[Site, ...], LiveGraphs]:
        by_line: dict[tuple[Site, ...], list[Value]] = defaultdict(list)
        for _, value in self.tracker.live():
            if value.attached and value.weight is None:
                by_line[value.site, value.call.site if value.call else value.site].append(value)
        counts = {}
        for line, values in by_line.items():
            newest = max(values, key=lambda value: value.serial)
            chain = newest.update - newest.oldest_update + 1
            updates = max(chain if _feeds_itself(newest) else 1, len({v.update for v in values}))
            counts[line] = LiveGraphs(newest, updates, min(v.oldest_update for v in values))
        return counts


def _feeds_itself(value: Value) -> bool:
    """Return True if the value's graph holds what the same line made in an earlier update."""
    return value.oldest_update < value.update and any(
        other.site is value.site and other.update < value.update for other in graph_of(value)
    )
