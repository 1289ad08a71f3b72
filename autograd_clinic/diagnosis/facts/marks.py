"""What a rule asks the drawing to point at."""

from dataclasses import dataclass
from typing import Literal

from .graph import Backward, Value, Weight, Write

MarkStyle = Literal[
    "plain",  # the value itself, or the weights
    "cut",  # no gradient gets back to the value
    "leak",  # a gradient gets back through the value, and should not
    "stale",  # the graph behind the value is an old one
    "write",  # what the value saved was changed before the backward pass
    "shapes",  # the shapes that meet in the value
    "non-finite",  # the value is not finite, and spoils what follows
    "copy",  # the value stands between a weight and the loss
    "alias",  # the weights have several names
]


@dataclass(frozen=True)
class Mark:
    """One note in the marked graph: its title, what it points at, and how it is drawn."""

    title: str
    backward: Backward | None = None
    value: Value | None = None
    style: MarkStyle = "plain"
    write: Write | None = None
    weights: frozenset[Weight] = frozenset()  # what to point at, when no value is to blame
    names: tuple[str, ...] = ()  # of an alias
    rows: tuple[tuple[str, ...], ...] = ()  # the numbers that prove it, under their headings
