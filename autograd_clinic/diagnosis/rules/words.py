"""Phrases that several rules' messages share."""

import re
from collections.abc import Iterable
from itertools import takewhile

from ..facts.graph import Value, Weight
from ..facts.text import listing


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


def name_value(value: Value, otherwise: str) -> str:
    return f"`{value.name}`" if value.name else otherwise


def shape(value: Value) -> str:
    return str(list(value.shape))
