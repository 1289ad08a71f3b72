"""Reads recorded arithmetic: what a value was computed from, and what a sum adds up."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Set
from dataclasses import dataclass, replace

from ..facts.graph import Value, Weight
from ..facts.operations import ADDING, REARRANGING, REDUCING, Op
from ..facts.walks import graph_of, walk, weights_in

EXAMPLES_PER_PATTERN = 4
_SIGNS = {Op.ADD: (1, 1), Op.SUBTRACT: (1, -1), Op.SUBTRACT_FROM: (-1, 1)}


def pattern(value: Value) -> Hashable:
    """Return a key that is equal for the values that one line computes in each turn of a loop."""
    made_of = [(parent.site, parent.op, parent.attached) for parent in value.parents[:3]]
    return value.site, value.op, len(value.shape), *made_of


def examples(values: Iterable[Value]) -> Iterator[Value]:
    """Yield a few values of each pattern. Checking every step of a rollout would be too slow."""
    counts: Counter[Hashable] = Counter()
    for value in values:
        key = pattern(value)
        counts[key] += 1
        if counts[key] <= EXAMPLES_PER_PATTERN:
            yield value


def is_learnable(weight: Weight) -> bool:
    """Return True for a real weight, and False for an input that requires a gradient."""
    return weight.is_parameter or bool(weight.optimizers)


def weights_behind(*values: Value) -> frozenset[Weight]:
    return frozenset(filter(is_learnable, weights_in(graph_of(*values))))


def reached_through(graph: list[Value], weights: Set[Weight]) -> frozenset[Weight]:
    """Return the other weights whose gradient goes through the layers of `weights`."""
    layers = [value for value in graph if any(p.weight in weights for p in value.parents)]
    return weights_behind(*layers) - weights


def operands(value: Value) -> tuple[Value, ...]:
    """Return the parents whose numbers are in the result, without indices and masks."""
    if value.op.indexed:
        return value.parents[:1]
    return tuple(parent for parent in value.parents if parent.is_float)


def through(starts: Iterable[Value], *families: Op) -> list[Value]:
    """Return the starts and their ancestors, going back only through these operations."""
    return walk(starts, lambda v: operands(v) if v.op.family in families else ())


def source(value: Value) -> Value:
    """Return the value as it was before any reshaping or copying."""
    while value.is_a(*REARRANGING) and value.parents:
        value = value.parents[-1 if value.is_a(Op.JOIN) else 0]
    return value


@dataclass(frozen=True)
class Term:
    """One summand of an expression."""

    value: Value | None  # None for a plain number
    sign: int = 1
    factors: int = 0  # how many constants, such as a discount or a mask, multiply it
    joined_at: Value | None = None  # the innermost sum that it is part of
    user: Value | None = None  # the operation that reads it
    rows: Value | None = None  # a slice on the way that picks other rows, as `values[1:]` does

    @property
    def attached(self) -> bool:
        return self.value is not None and self.value.attached


def terms_of(whole: Term) -> Iterator[Term]:
    """Expand an attached expression into its summands, stopping at networks' outputs."""
    stack, seen = [whole], set()
    while stack:
        term = stack.pop()
        value = term.value
        if (value, term.sign) in seen:
            continue
        seen.add((value, term.sign))
        if value is None or not value.gradient_parents or value.output_of:
            yield term
        elif value.is_a(*ADDING):
            first, second = _SIGNS[value.op.family]
            other = value.parents[1] if len(value.parents) > 1 else None
            second *= -1 if value.scale < 0 else 1
            summand = replace(term, joined_at=value, user=value)
            stack.append(replace(summand, value=other, sign=term.sign * second))
            stack.append(replace(summand, value=value.parents[0], sign=term.sign * first))
        elif (varying := _varying_factor(value)) is not None:
            sign = -term.sign if value.is_a(Op.NEGATE) or (value.number or 0) < 0 else term.sign
            factors = term.factors + (not value.is_a(Op.NEGATE))
            stack.append(replace(term, value=varying, sign=sign, factors=factors, user=value))
        elif value.is_a(*REARRANGING, Op.MASK):
            rows = term.rows or (value if changes_rows(value) else None)
            stack += [replace(term, value=p, user=value, rows=rows) for p in operands(value)]
        else:
            yield term


def changes_rows(value: Value) -> bool:
    is_shorter = any(value.shape[:1] != parent.shape[:1] for parent in value.parents[:1])
    return value.is_a(Op.MOVE) or (value.is_a(Op.SLICE) and is_shorter)


def _varying_factor(value: Value) -> Value | None:
    if value.is_a(Op.NEGATE, Op.DIVIDE):
        return value.parents[0]
    varying = value.gradient_parents
    return varying[0] if value.is_a(Op.MULTIPLY) and len(varying) == 1 else None


def loss_terms(loss: Value) -> list[Value]:
    """Return the terms that a loss adds up, looking through means, signs and coefficients."""

    def onward(value: Value) -> tuple[Value, ...]:
        if not value.attached or value.weight:
            return ()
        if value.is_a(*ADDING, Op.NEGATE, *REDUCING, *REARRANGING):
            return operands(value)
        if value.is_a(Op.DIVIDE) or (value.is_a(Op.MULTIPLY) and len(value.parents) == 1):
            return value.parents[:1]
        if value.is_a(Op.MULTIPLY):
            constants = [p for p in value.parents if not p.attached and p.shape in ((), (1,))]
            if len(constants) == 1:
                return tuple(value.gradient_parents)
        return ()

    return [value for value in walk([loss], onward) if not onward(value)]
