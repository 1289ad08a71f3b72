"""The numbers that the recorder copies early in a run. All are small NumPy arrays."""

from collections import deque
from dataclasses import dataclass, field
from enum import IntEnum

from .graph import Array, Backward, NetworkInput, Optimizer, Value, Weight
from .sites import Site

DIGEST_BYTES = 4


def is_a_digest(rows: Array) -> bool:
    return rows.shape[1] == DIGEST_BYTES and bool((rows == rows.clip(0, 255).round()).all())


class Column(IntEnum):
    """The first columns of `EnvStep.table`. The observation, the next one and the action follow."""

    REWARD = 0
    TERMINATED = 1
    TRUNCATED = 2
    ONLY_RESETS = 3  # the environment ignored the action, and began a new episode
    AFTER_END = 4  # the episode was over, and nothing had reset it
    IS_FIRST = 5


@dataclass(eq=False, repr=False, slots=True)
class EnvStep:
    """One call of an environment's `step`, with a row for each of its parallel environments."""

    env: int
    site: Site
    serial: int
    since: int  # the serial when any environment last returned
    table: Array
    width: int  # of an observation
    actions: int  # how many there are to choose from; 0 if they are not discrete
    reset_at: Site | None
    reuses_array: bool  # the observation came in the memory of the one before


@dataclass(eq=False, repr=False, slots=True)
class Actions:
    """Actions with their log-probabilities, from sampling them or from scoring them in a loss."""

    actions: Array  # [rows, dimensions]
    log_probs: Array
    value: Value  # the sampling distribution, or the score
    site: Site
    serial: int
    batch: NetworkInput | None
    rows: Array | None  # the input's row for each action
    choices: int  # 0 for a continuous action
    tolerance: float  # how far rounding may move a log-probability
    entropy: float | None = None
    # The derivative of `value` by the log-probability, where it is not 1.
    slope: Array | float = 1.0
    is_normalised: bool = True  # False for a logit, from which the code has yet to subtract


@dataclass(eq=False, repr=False, slots=True)
class CapturedPass:
    """A backward pass whose numbers were copied."""

    backward: Backward
    serial: int
    rollout: int  # the same for passes with no acting between them
    last_change: int  # the serial at which its weights were last written to
    gradients: dict[Value, Array] = field(default_factory=dict)


@dataclass(eq=False, repr=False, slots=True)
class StepStats:
    """What one optimizer step did, on a sample of each weight."""

    optimizer: Optimizer
    site: Site
    size: float  # as a fraction of the weights' norm
    rate: float
    gradient_norm: float
    # Of the low-precision numbers that had a gradient: their type, count, and how many stayed.
    low_precision_type: str = ""
    coarse: int = 0
    unmoved: int = 0


@dataclass(eq=False, repr=False, slots=True)
class ClipBeforeUnscale:
    site: Site
    scale: float
    norm: float  # of the true gradient
    norm_left: float  # when it had been clipped, and then unscaled


@dataclass(eq=False, repr=False)
class Numbers:
    """All the numbers that were copied in one run. The rules in `rules/numbers` read them."""

    env_steps: deque[EnvStep] = field(default_factory=deque)
    env_step_count: int = 0
    saw_environment: bool = False
    batches: list[NetworkInput] = field(default_factory=list)
    samples: list[Actions] = field(default_factory=list)
    scores: dict[Value, Actions] = field(default_factory=dict)
    passes: list[CapturedPass] = field(default_factory=list)
    step_stats: list[StepStats] = field(default_factory=list)
    saturation: dict[tuple[Site, str], float] = field(default_factory=dict)
    # For each loss: how many passes it had, and how many gave any gradient but zero.
    nonzero_passes: dict[object, tuple[int, int]] = field(default_factory=dict)
    early_clips: list[ClipBeforeUnscale] = field(default_factory=list)
    stale_casts: list[tuple[Site, Site, Backward, frozenset[Weight]]] = field(
        default_factory=list
    )  # the autocast block, the step inside it, and the pass that read the old weights
    lowered_at: Site | None = None  # where weights were given a low precision
    files: dict[str, Site] = field(default_factory=dict)  # the user's own, with any line of each
    unread: set[str] = field(default_factory=set)  # errors in copying; the tests allow none
