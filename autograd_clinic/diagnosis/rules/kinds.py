"""The kinds of finding, and the order in which a report lists them."""

from enum import IntEnum
from typing import Literal, get_args

# `docs/diagnosis.md` has a row for each. Users name them in `--accept`, so they do not change.
Kind = Literal[
    # Faults in the graph. Each has a file in this folder.
    "cut-graph", "overwritten", "stale-graph", "missing-stop-gradient", "broadcast",
    "not-optimized", "no-backward", "grad-buffer", "sampling", "non-finite", "softmax",
    "target-network", "ppo-ratio", "crash", "swapped",
    # Faults that leave the graph healthy. Their files are in `numbers`.
    "observation", "episode-end", "misaligned", "returns", "direction", "rollout-mismatch",
    "stale-copy", "no-update", "precision", "exploration", "replay", "step-size",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
# The causes that can leave a weight without a gradient.
NO_GRADIENT_KINDS: tuple[Kind, ...] = ("cut-graph", "sampling", "not-optimized")

# A recording proves a fault. A suspicion depends on what the author meant.
Level = Literal["fault", "suspicion"]


class Rank(IntEnum):
    """A lower rank comes first in a report, because it can be the cause of a higher one."""

    ROOT = 0
    STOPS_BACKWARD = 1
    WRONG_FORMULA = 2
    MISSING_GRADIENT = 3
    BOOKKEEPING = 4
    WRONG_NUMBERS = 5
    SYMPTOM = 6
    MINOR = 7  # the agent still learns, if a little worse
    WASTE = 8
