"""The recorded graph: values, weights and backward passes.

Nothing here holds a tensor, so a recording keeps no autograd graph alive. The classes have no repr:
they link to each other, and printing every path would take exponential time.

Note on the clocks
------------------
1. `Value.serial` counts recorded values. It alone orders two values, and a parent's is always the
   smaller. A `Write` carries its reading too.
2. `Backward.index` counts backward passes. `Value.passes_before` reads the same clock, so a value
   that says `i` was made after pass `i - 1` and before pass `i`.
3. `Recording.update` is the step count of the busiest optimizer, so that an actor's and a critic's
   steps make one update. Values and passes carry its reading. It says how old a graph is, and when
   history is forgotten. `Recording.step_count` counts every step, only for limits and the report.
4. `sequence` is autograd's own counter of nodes. Only the recorder reads it, to tell which value a
   node belongs to, and whether a write came after the node. It is per thread, so it is never
   evidence by itself.
"""

import re
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from .operations import Op, Operation
from .sites import Site

if TYPE_CHECKING:
    import torch

Array = np.ndarray


@dataclass(eq=False, repr=False, slots=True)
class Optimizer:
    name: str
    built_at: Site | None  # None if that was before the recording
    weights: list["Weight"] = field(default_factory=list)
    stepped_at: Site | None = None
    steps: int = 0
    maximizes: bool = False


@dataclass(eq=False, repr=False, slots=True)
class Weight:
    """A leaf tensor that requires a gradient: a parameter, or a tensor of the user's own."""

    name: str
    is_parameter: bool
    optimizers: list[Optimizer] = field(default_factory=list)
    network: "Network | None" = None  # the outermost one that holds it
    trainable: bool = True
    frozen_at: Site | None = None
    last_write: "Write | None" = None
    read: bool = False  # some operation has used it
    fed_to_network: bool = False
    written_by_hand: bool = False
    gradients: int = 0  # how many it has received, or would have but for an error
    clearings: int = 0
    applied: bool = False  # whether any step has found a gradient on it
    number: float | None = None  # after its latest step, if it is a single number
    # The passes whose gradient is in `.grad` now, and those cleared since the last step.
    pending: list["Backward"] = field(default_factory=list)
    erased: deque[tuple["Backward", Site]] = field(default_factory=lambda: deque(maxlen=4))

    @property
    def is_idle(self) -> bool:
        """True if it is trainable, but nothing has ever given it a gradient or changed it."""
        return self.trainable and not (self.gradients or self.applied or self.written_by_hand)


@dataclass(eq=False, repr=False, slots=True)
class Network:
    """A module that has weights."""

    name: str
    weights: list[Weight]
    holders: int = 0  # how many outermost networks contain it


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """One forward call of a network. `outer` is the call that it ran inside, if any."""

    network: Network
    site: Site
    outer: "Call | None"

    @property
    def outermost(self) -> "Call":
        return self if self.outer is None else self.outer.outermost


@dataclass(eq=False, repr=False, slots=True)
class NetworkOutput:
    """A network's output for one `NetworkInput`, or a value computed from it row by row."""

    numbers: Array  # [rows, columns]
    op: Operation
    site: Site
    serial: int
    layer: Weight


@dataclass(eq=False, repr=False, slots=True)
class NetworkInput:
    """The batch that entered a network's first layer. An image is kept as a short hash."""

    rows: Array
    raw: Array  # the same rows where they entered PyTorch, before any cast or scaling there
    site: Site
    serial: int
    update: int
    weight: Weight
    checksum: float  # of that weight
    attached: bool
    is_index: bool  # tokens, or the numbers of states
    origin: int  # the serial of the tensor that brought the rows into PyTorch
    cast_at: Site | None  # where the rows were whole numbers, on their way in
    earlier: "NetworkInput | None"  # of the features that were joined to these rows
    outputs: list[NetworkOutput] = field(default_factory=list)


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)
class Value:
    """One result of one operation. Unlike autograd's graph, `parents` goes on across a cut."""

    op: Operation
    site: Site
    via: str  # the PyTorch function that the line called, such as "Distribution.log_prob"
    parents: tuple["Value", ...]
    shape: tuple[int, ...]
    dtype: "torch.dtype"
    attached: bool  # autograd tracks it
    call: Call | None
    serial: int
    update: int
    passes_before: int
    oldest_update: int  # the earliest update that its autograd graph reaches back to
    learned: bool = False  # its numbers depend on a weight
    depth: int = 0  # the longest chain of attached values behind it
    sequence: int = 0  # just after it was made
    number: float | None = None  # an operand that is a plain number, as in `0.9 * x` or `x[i] = 0`
    scale: float = 1.0  # the `alpha` of `add` and `sub`
    dim: int | None = None  # of a softmax
    weight: Weight | None = None  # set on leaves
    grad_disabled_at: Site | None = None
    output_of: Call | None = None
    broadcast_with: "Value | None" = None
    bounds: tuple[float, float] | None = None
    # The first non-finite value on the way here; None if this one is finite.
    non_finite_from: "Value | None" = None
    fingerprint: int | None = None  # of data that came from outside PyTorch
    first_pass: "Backward | None" = None
    name: str = ""
    kept: bool = False  # its parents are never forgotten, because a rule may need them
    # These three are set only while numbers are being copied.
    numbers: Array | None = None
    batch: NetworkInput | None = None  # set if row i of this value comes from row i of that input
    layer: Weight | None = None  # of the last layer that it came through
    checkpoint: Site | None = None  # the reentrant checkpoint that ran it without a graph

    def is_a(self, *families: Op) -> bool:
        return self.op.family in families

    @property
    def is_float(self) -> bool:
        return self.dtype.is_floating_point

    @property
    def outer_site(self) -> Site:
        """Its line or, for a network's output, the line that called the network."""
        return (self.output_of or self).site

    @property
    def calling_site(self) -> Site:
        """Its line or, inside networks, the line that called the outermost one."""
        return (self.call.outermost if self.call else self).site

    @property
    def is_nan(self) -> bool:
        return self.bounds is not None and self.bounds[0] != self.bounds[0]

    @property
    def gradient_parents(self) -> list["Value"]:
        """The parents that a backward pass sends a gradient to."""
        if not self.attached or self.weight is not None:
            return []
        return [parent for parent in self.parents if parent.attached]


@dataclass(eq=False, repr=False, slots=True)
class Write:
    """A change to a tensor's memory: an optimizer step, or an in-place operation."""

    site: Site
    sequence: int
    serial: int
    is_checked: bool  # it raised the version counter, so autograd notices it
    optimizer: Optimizer | None = None
    weight: Weight | None = None
    value: Value | None = None
    versions: tuple[int, int] | None = None  # the counter before and after an optimizer's step


@dataclass(eq=False, repr=False, slots=True)
class Sync:
    """A write that copied or blended weights into a weight, as a target network's update does."""

    value: Value
    weight: Weight
    same_memory: frozenset[Weight]
    sources: frozenset[Weight]  # the weights in other memory that it read
    with_itself: bool  # it copied or blended this memory, and nothing else, into this memory
    holders: list[list[str]]  # if so, all the names of each module that holds this memory


@dataclass(eq=False, repr=False, slots=True)
class Backward:
    """One call of `backward()` or `torch.autograd.grad`, and what became of its gradients."""

    index: int
    site: Site
    losses: tuple[Value, ...]
    update: int
    fills_grad: bool  # False for `torch.autograd.grad`
    partial: bool  # it was limited to some inputs
    previous_index: int  # of the last pass of the same loss, or -1
    seeds: tuple[Value, ...] = ()  # the gradients that the user handed to it
    error: str | None = None
    met_old_gradients: bool = False  # on its weights, from a pass that has had its step
    was_erased: bool = False  # on some weight, before any step
    reached: set[Weight] = field(default_factory=set)
    applied: set[Weight] = field(default_factory=set)
    applied_by: list[Optimizer] = field(default_factory=list)
    writes: dict[Weight, Write] = field(default_factory=dict)  # by the first step that applied it
    next_optimizer: Optimizer | None = None
    # Values whose saved tensors were written to between their forward pass and this one.
    overwritten: list[tuple[Value, Write]] = field(default_factory=list)
    gradient_norm: float | None = None  # of its weights' `.grad`, just after it
    non_finite_gradient: bool = False
    non_finite_gradient_from: Value | None = None
    spoiled: set[Weight] = field(default_factory=set)  # their gradient is not finite after it
    escapes: tuple[Value, ...] = ()  # results that left PyTorch, as by `.item()` or `.numpy()`
    copies: dict[Value, float] = field(default_factory=dict)  # of weights that are single numbers

    @property
    def loss(self) -> Value:
        return self.losses[0]

    @property
    def found_freed(self) -> bool:
        return "a second time" in (self.error or "")

    @property
    def found_modified(self) -> bool:
        return "modified by an inplace operation" in (self.error or "")

    @property
    def versions(self) -> tuple[int, int] | None:
        """The version that it wanted and the one that it found, as PyTorch's error gives them."""
        match = re.search(r"is at version (\d+); expected version (\d+)", self.error or "")
        return (int(match[2]), int(match[1])) if match else None

    @property
    def key(self) -> tuple[Site, Site]:
        """Identifies the loss: it is equal for that loss's passes in every update."""
        return self.site, self.loss.site
