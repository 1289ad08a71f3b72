"""The vital signs of a run, each in a few words."""

import math
from collections.abc import Iterator

import numpy as np

from .analysis import Analysis, span, written
from .rows import by_rollout, numbers_of


def vital_signs(run: Analysis) -> dict[str, str]:
    readers = (_returns, _entropy, _first_ratio, _explained_variance, _moves, _saturation)
    return {name: text for read in readers for name, text in read(run)}


def _trend(numbers: list[float]) -> str:
    """The first quarter against the last."""
    count = max(1, len(numbers) // 4)
    first, last = written(np.mean(numbers[:count])), written(np.mean(numbers[-count:]))
    return first if first == last else f"{first} at first, then {last}"


def _returns(run: Analysis) -> Iterator[tuple[str, str]]:
    if not len(history := run.history):
        return
    ends = history.episode[history.ended & ~history.after_end]
    totals = np.bincount(history.episode, history.reward)[ends]
    if not history.reward.any():
        yield "reward", f"0 in all {len(history)} steps, so there was nothing to learn from"
    elif len(ends):
        yield "episode reward", f"{_trend(totals.tolist())}, over {len(ends)} episodes"


def _entropy(run: Analysis) -> Iterator[tuple[str, str]]:
    samples = run.numbers.samples
    samples = [sample for sample in samples if sample.site is samples[0].site]
    if entropies := [sample.entropy for sample in samples if sample.entropy is not None]:
        most = f" (uniform is {math.log(samples[0].choices):.3g})" if samples[0].choices else ""
        yield "entropy", _trend(entropies) + most


def _first_ratio(run: Analysis) -> Iterator[tuple[str, str]]:
    for passes in run.pairs[:1]:
        gaps = np.concatenate([pairs.scored - pairs.sampled for pairs in passes])
        yield "first ratio", f"{span(np.exp(gaps.clip(max=80)))} (1 if the same policy sampled)"


def _explained_variance(run: Analysis) -> Iterator[tuple[str, str]]:
    for term in run.predictions[:1]:
        if any(found.term[0].error is term[0].error for found in run.bellmans):
            return  # early one-step targets hardly vary, so the figure would only alarm
        fractions = []
        count = max(32, len(term) // 4)
        for rows in (
            term[:count],
            by_rollout(term)[-1] if len(by_rollout(term)[-1]) >= 32 else term[-count:],
        ):
            targets, predicted = numbers_of(rows), np.array([row.prediction for row in rows])
            if len(rows) >= 32 and targets.var() > 0:
                fractions.append(round(1 - (targets - predicted).var() / targets.var(), 2))
        if fractions:
            warning = ". Far below 0, the critic does harm: check its targets" * bool(
                fractions[-1] < -1
            )
            yield (
                "explained variance",
                f"{_trend(fractions)} (1 is perfect, and 0 is no better than a constant){warning}",
            )


def _moves(run: Analysis) -> Iterator[tuple[str, str]]:
    step_stats = run.numbers.step_stats
    by_name = {
        stats.optimizer.name: [
            m
            for m in step_stats
            if m.optimizer.name == stats.optimizer.name and math.isfinite(m.gradient_norm)
        ]
        for stats in step_stats
    }
    for name, own in list(by_name.items())[:3]:
        if sizes := [stats.size for stats in own if math.isfinite(stats.size)]:
            norm = written(np.median([stats.gradient_norm for stats in own]))
            yield (
                f"step of `{name}`",
                f"a weight moves by about {np.median(sizes):.2g}, from a gradient of norm {norm}",
            )


def _saturation(run: Analysis) -> Iterator[tuple[str, str]]:
    if fractions := run.numbers.saturation:
        site, name = worst = max(fractions, key=lambda key: fractions[key])
        yield (
            "saturated outputs",
            f"{fractions[worst]:.0%} of the {name} at {site}"
            if fractions[worst] >= 0.005
            else "none",
        )
