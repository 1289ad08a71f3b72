"""`Recording`: everything that the recorder hands to the rules and the drawing."""

from collections import Counter
from collections.abc import Sized
from dataclasses import dataclass, field

from .graph import Backward, Optimizer, Sync, Value, Weight, Write
from .numbers import Numbers
from .sites import Site


@dataclass(eq=False, repr=False, slots=True)
class Step:
    """One `optimizer.step()`, and which backward passes gave the gradients that it found."""

    site: Site
    optimizer: Optimizer
    used: dict[Weight, tuple[Backward, ...]]
    erased: dict[Weight, tuple[tuple[Backward, Site], ...]]
    used_before: list[Backward]  # passes that this optimizer had already stepped on


@dataclass(eq=False, repr=False, slots=True)
class Failure:
    """An exception out of a forward operation, or out of the watched code."""

    site: Site
    inference_inputs: tuple[Value, ...] = ()
    nan_input: Value | None = None


@dataclass(eq=False, repr=False, slots=True)
class Operand:
    """Something that a failing line reads."""

    name: str
    description: str  # its type, and its shape, dtype and device if it has them
    dtype: str  # of a tensor
    device: str
    item_types: list[str]  # of a list or a tuple
    value: Value | None
    place: int | None  # among the tensors that the failing PyTorch function got
    held_at: Site  # the outermost running line whose function holds it
    variable: str  # its name in that function


@dataclass(eq=False, repr=False, slots=True)
class Crash:
    """An ordinary error, such as one of a type or a shape, that ended the run."""

    site: Site
    error: str
    operands: list[Operand]


@dataclass(eq=False, repr=False, slots=True)
class LiveGraphs:
    """The tensors from one line that are alive and still have a graph, at one step."""

    newest: Value
    updates: int
    oldest_update: int


@dataclass(eq=False, repr=False)
class Recording:
    """One run. Counts cover all of it, and lists hold a sample and every sort of failure."""

    pass_count: int = 0
    step_count: int = 0
    update: int = 0
    passes: list[Backward] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    syncs: list[Sync] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    optimizers: list[Optimizer] = field(default_factory=list)
    non_finite_writes: list[Write] = field(default_factory=list)
    live_graph_counts: list[dict[tuple[Site, ...], LiveGraphs]] = field(default_factory=list)
    blind_spots: set[str] = field(default_factory=set)
    unlisted: set[str] = field(default_factory=set)  # operations that the table lacks
    left_out: list[str] = field(default_factory=list)  # a sentence for each limit that was passed
    # Since the last step that found a gradient: steps, and each loss's passes that were cleared.
    empty_steps: int = 0
    wasted_passes: Counter[object] = field(default_factory=Counter)
    passes_in_threads: int = 0  # other threads are counted, and not recorded
    steps_in_threads: int = 0
    started_processes: bool = False
    error: str = ""  # the exception that ended the recording
    crash: Crash | None = None
    is_over: bool = False
    ran_to_its_end: bool = False  # with no exception, limit or interrupt
    numbers: Numbers = field(default_factory=Numbers)
    files: dict[str, None] = field(default_factory=dict)  # the user's own, in which something ran
    earlier_cells: dict[str, None] = field(default_factory=dict)
    _seen: Counter[object] = field(default_factory=Counter)

    @property
    def total_passes(self) -> int:
        return self.pass_count + self.passes_in_threads

    @property
    def total_steps(self) -> int:
        return self.step_count + self.steps_in_threads

    @property
    def evidence(self) -> tuple[int, ...]:
        """A value that changes whenever the rules have something new to read."""
        lists: list[Sized] = [self.passes, self.steps, self.syncs, self.failures, self.left_out]
        captured = len(self.numbers.passes).bit_length()
        has_played = self.ran_to_its_end and bool(self.optimizers)
        threads = min(self.passes_in_threads, 1)
        sizes = *map(len, lists), len(self.non_finite_writes)
        return *sizes, threads, captured, has_played, bool(self.error)

    def should_keep(self, key: object) -> bool:
        """Count an event. Return True for the first six with this key, the 16th and the 64th."""
        self._seen[key] += 1
        return self._seen[key] <= 6 or self._seen[key] in (16, 64)
