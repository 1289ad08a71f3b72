"""Walks over recorded values. All are loops, because a graph can be deeper than Python's stack."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from .graph import Value, Weight

Item = TypeVar("Item")


def walk(
    starts: Iterable[Item], onward: Callable[[Item], Iterable[Item]], most: int | None = None
) -> list[Item]:
    """Search breadth first from `starts`, and return all that is found, or about `most` items."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for value in found:
        if most is not None and len(found) >= most:
            break
        for other in onward(value):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def ancestors(*starts: Value) -> list[Value]:
    """Return every value that these were computed from, even where the graph is cut."""
    return walk(starts, lambda value: value.parents)


def nearest_ancestors(start: Value, count: int) -> list[Value]:
    """Return the first `count` of `ancestors(start)`, without walking the whole rollout."""
    return walk([start], lambda value: value.parents, count)[:count]


def graph_of(*starts: Value) -> list[Value]:
    """Return the values that a backward pass from these would visit."""
    return walk(starts, lambda value: value.gradient_parents)


def weights_in(values: Iterable[Value]) -> set[Weight]:
    return {value.weight for value in values if value.weight is not None}


def children_within(values: Iterable[Value]) -> dict[Value, list[Value]]:
    children: dict[Value, list[Value]] = {value: [] for value in values}
    for value in children:
        for parent in value.parents:
            if parent in children:
                children[parent].append(value)
    return children
