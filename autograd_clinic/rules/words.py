"""Phrases that several rules' messages share."""

import re
from collections.abc import Iterable

from autograd_clinic.facts.recording import Value, Weight


def name_weights(weights: Iterable[Weight]) -> str:
    """A few weights by name, or many by the path that they have in common."""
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
    paths = [f"`{_common_path(members)}`" for members in families.values()]
    if len(paths) > 4:
        paths[3:] = [f"{len(paths) - 3} more"]
    return "the weights of " + " and ".join(filter(None, [", ".join(paths[:-1]), paths[-1]]))


def _common_path(members: list[list[str]]) -> str:
    shared = []
    for parts in zip(*members):
        if len(set(parts)) > 1:
            break
        shared.append(parts[0])
    return "".join(shared)


def name_value(value: Value, otherwise: str) -> str:
    return f"`{value.name}`" if value.name else otherwise


def shape(value: Value) -> str:
    return str(list(value.shape))
