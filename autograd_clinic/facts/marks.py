"""What a rule asks the drawing to point at."""

from dataclasses import dataclass
from typing import Literal

from autograd_clinic.facts.recording import Backward, Value, Weight, Write

Style = Literal["cut", "edge", "box"]


@dataclass(frozen=True)
class Mark:
    """A short title, on the way out of a value or on the value itself."""

    title: str
    backward: Backward | None = None
    value: Value | None = None
    style: Style = "box"
    write: Write | None = None
    weights: frozenset[Weight] = frozenset()  # what to point at, when no value is to blame
