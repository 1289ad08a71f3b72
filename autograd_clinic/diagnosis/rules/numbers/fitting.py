"""Finds a linear formula that holds exactly, up to rounding, for most rows.

A finding needs such a formula. That a row fails to fit the usual one proves nothing, since correct
code shapes rewards and has targets of its own.
"""

from dataclasses import dataclass

import numpy as np

from ...facts.graph import Array

ROUNDING = 1e-5  # of float32, through a few dozen operations, as a fraction of the largest number
FRACTION_THAT_MUST_FIT = 0.7  # the rest may end an episode
SPARE_ROWS = 3  # beyond those that determine the formula, so that chance cannot fit them
COLLINEAR = 1e-8  # of a column's variance; rounding leaves about this much unexplained
TRIES, MAX_ROWS = 8, 512  # for speed
ALIKE = 0.9  # a correlation that baselines, clipping and mild shaping leave standing


@dataclass(frozen=True)
class Fit:
    slopes: Array
    offset: float
    tolerance: float

    def of(self, *columns: Array) -> Array:
        return self.offset + np.tensordot(self.slopes, columns, 1)

    def is_zero(self, residual: Array) -> Array:
        return abs(residual) <= self.tolerance


def exact_fit(result: Array, *columns: Array) -> Fit | None:
    """Rows with a NaN are left out. A column that never varies gets a slope of 0."""
    table = np.column_stack([result, *columns]).astype(float)
    table = table[np.isfinite(table).all(1)]
    table = np.unique(table[:: 1 + len(table) // MAX_ROWS], axis=0)
    if not len(table):
        return None
    y, x = table[:, 0], table[:, 1:]
    tolerance = ROUNDING * abs(y).max()
    varies = np.ptp(x, axis=0) > ROUNDING * abs(x).max(0)
    needed = varies.sum() + 1 + SPARE_ROWS
    if len(y) < needed or np.ptp(y) <= 100 * tolerance:
        return None
    design = np.column_stack([x[:, varies], np.ones(len(y))])

    def solve(rows: Array) -> tuple[Array, Array]:
        solution = np.linalg.lstsq(design[rows], y[rows], rcond=None)[0]
        return solution, abs(design @ solution - y)

    generator = np.random.default_rng(0)
    samples = (
        generator.permutation(len(y))[:needed] for _ in range(TRIES if len(y) > needed else 0)
    )
    for rows in (np.arange(len(y)), *samples):
        if (errors := solve(rows)[1])[rows].max() > tolerance:
            continue
        solution, errors = solve(errors <= 10 * tolerance)
        fits = errors <= tolerance
        if fits.mean() >= FRACTION_THAT_MUST_FIT and fits.sum() >= needed:
            moving = x[fits][:, np.ptp(x[fits], axis=0) > ROUNDING * abs(x).max(0)]
            if moving.shape[1] > 1 and np.linalg.eigvalsh(np.corrcoef(moving.T))[0] < COLLINEAR:
                return None  # one column follows from the others, so no slope means anything
            slopes = np.zeros(x.shape[1])
            slopes[varies] = solution[:-1]
            # A slope that moves the result by no more than rounding does is none.
            slopes[abs(slopes) * np.ptp(x[fits], axis=0) <= 10 * tolerance] = 0
            offset = float(np.mean(y[fits] - x[fits] @ slopes))
            return Fit(slopes, offset, 10 * tolerance)
    return None


def correlation(first: Array, second: Array) -> float:
    is_flat = len(first) < 2 or np.ptp(first) == 0 or np.ptp(second) == 0
    return 0.0 if is_flat else float(np.corrcoef(first, second)[0, 1])


def mostly(flags: Array, at_least: int = 1) -> bool:
    return int(np.sum(flags)) >= max(at_least, 0.9 * len(flags))
