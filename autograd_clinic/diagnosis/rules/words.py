"""Writes the things of a recording as words, so that a rule only says which things it means."""

import re
from collections.abc import Iterable
from itertools import takewhile
from string import Formatter

import numpy as np

from ..facts.graph import Backward, Optimizer, Value, Weight
from ..facts.sites import Site
from ..facts.text import listing


class Wording(Formatter):
    """Fills the fields of a message by their types. `{loss:a loss}` gives words for no name."""

    def format_field(self, thing: object, otherwise: str) -> str:
        match thing:
            case Site():
                return str(thing.own)
            case Backward():
                return str(thing.site.own)
            case Optimizer():
                return thing.name
            case Value():
                return f"`{thing.name}`" if thing.name else otherwise
            case set() | frozenset():
                return name_weights(thing)
            case tuple():  # a shape
                return str(list(thing))
            case np.ndarray():
                return span(thing)
        return written(thing)


def written(thing: object) -> str:
    """Write a number with three digits, and an array as its first few numbers."""
    if isinstance(thing, np.ndarray) and thing.size != 1:
        return "[" + ", ".join(map(written, thing[:4])) + (", …]" if len(thing) > 4 else "]")
    if isinstance(thing, (np.ndarray, np.number, float)):
        number = float(np.ravel(thing)[0]) + 0.0
        return f"{number:.0f}" if 1000 <= abs(number) < 1e7 else f"{number:.3g}"
    return str(thing)


def span(numbers: np.ndarray) -> str:
    low, high = written(np.fmin.reduce(numbers, None)), written(np.fmax.reduce(numbers, None))
    return low if low == high else f"{low} to {high}"


def name_weights(weights: Iterable[Weight]) -> str:
    """Name a few weights one by one, or many by the network or layer that holds them."""
    weights = set(weights)
    whole = {w.network for w in weights if w.network and weights.issuperset(w.network.weights)}
    names = sorted(
        {w.network.name if w.network in whole and w.network else w.name for w in weights} - {""}
    )
    if not names:
        return "a tensor that requires a gradient"
    if len(weights) == 1:
        return f"`{names[0]}`"
    families: dict[str, list[list[str]]] = {}
    for name in names:
        parts = re.split(r"(?=[.\[])", name)
        families.setdefault(parts[0], []).append(parts)
    paths = [path for members in families.values() for path in _paths_for(members)]
    return "the weights of " + listing(f"`{path}`" for path in paths)


def _paths_for(members: list[list[str]]) -> list[str]:
    """Cut the names where they differ, so that a part of a network is not called the whole."""
    depth = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*members))))
    if all(len(parts) == depth + 1 and parts[-1] in (".weight", ".bias") for parts in members):
        depth -= 1
    return sorted({"".join(parts[: depth + 1]) for parts in members})
