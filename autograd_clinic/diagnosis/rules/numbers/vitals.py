"""The vital signs of a run, each in a few words."""

import math
from collections.abc import Iterator

import numpy as np

from ..words import span, written
from .analysis import MIN_ROWS, Analysis


def vital_signs(run: Analysis) -> dict[str, str]:
    return dict(_signs(run))


def _signs(run: Analysis) -> Iterator[tuple[str, str]]:
    history, samples = run.history, run.numbers.samples
    totals = history.so_far[history.ended & ~history.after_end]
    if len(history) and not history.reward.any():
        yield "reward", f"0 in all {len(history)} steps, so there was nothing to learn from"
    elif len(totals):
        yield "episode reward", f"{_trend(totals.tolist())}, over {len(totals)} episodes"
    entropies = [s.entropy for s in samples if s.entropy is not None and s.site is samples[0].site]
    if entropies:
        most = f" (uniform is {math.log(samples[0].choices):.3g})" if samples[0].choices else ""
        yield "entropy", _trend(entropies) + most
    for passes in run.pairs[:1]:
        gaps = np.concatenate([pairs.scored - pairs.sampled for pairs in passes])
        yield "first ratio", f"{span(np.exp(gaps.clip(max=80)))} (1 if the same policy sampled)"
    if fractions := _explained_variance(run):
        scale = "(1 is perfect, and 0 is no better than a constant)"
        warning = (
            ". Far below 0, the critic does harm: check its targets" if fractions[-1] < -1 else ""
        )
        yield "explained variance", f"{_trend(fractions)} {scale}{warning}"
    steps = [s for s in run.numbers.step_stats if math.isfinite(s.gradient_norm + s.size)]
    for name in list(dict.fromkeys(step.optimizer.name for step in steps))[:3]:
        size, norm = np.median(
            [(s.size, s.gradient_norm) for s in steps if s.optimizer.name == name], 0
        )
        words = f"a weight moves by about {size:.2g}, from a gradient of norm {written(norm)}"
        yield f"step of `{name}`", words
    for (site, name), fraction in sorted(run.numbers.saturation.items(), key=lambda x: x[1])[-1:]:
        words = f"{fraction:.0%} of the {name} at {site}"
        yield "saturated outputs", "none" if words.startswith("0%") else words


def _trend(numbers: list[float]) -> str:
    """The first quarter against the last."""
    count = max(1, len(numbers) // 4)
    first, last = written(np.mean(numbers[:count])), written(np.mean(numbers[-count:]))
    return first if first == last else f"{first} at first, then {last}"


def _explained_variance(run: Analysis) -> list[float]:
    # Early one-step targets hardly vary, so their figure would only alarm.
    for term in run.predictions[:1]:
        is_one_step = any(found.term[0].error is term[0].error for found in run.bellmans)
        if len(term) >= 2 * MIN_ROWS and not is_one_step:
            targets, count = term.column("number"), max(2 * MIN_ROWS, len(term) // 4)
            errors, ends = targets - term.column("prediction"), (slice(count), slice(-count, None))
            return [
                round(1 - errors[e].var() / targets[e].var(), 2) for e in ends if targets[e].var()
            ]
    return []
