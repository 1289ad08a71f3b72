"""Train every lesson's agents on seeds that were never used for tuning.

Exits with 1 if a fixed agent misses its goal on more than one seed in fifty.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from maintenance import LESSONS, save, select

from autograd_clinic.course.loader import load_lesson
from helpers.training.runs import Agent, Goal, Run, as_goal, run_seed

FIRST_SEED = 1000  # tune on seeds below 100, so that these stay fresh


def wilson_interval(successes: int, trials: int, z: float = 1.96) -> tuple[float, float]:
    centre = (successes + z * z / 2) / (trials + z * z)
    half = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return centre - half, centre + half


def median_with_interval(values: Sequence[float]) -> list[float]:
    """The median, then the ends of its 95% bootstrap interval."""
    resampled = np.random.default_rng(0).choice(values, (10_000, len(values)))
    ends = np.percentile(np.median(resampled, axis=1), [2.5, 97.5])
    return [float(f"{x:.4g}") for x in (np.median(values), *ends)]


def summarise(runs: list[Run], goal: Goal) -> dict[str, Any]:
    reached = sum(goal.is_met(run.score) for run in runs)
    peaks = {label: [np.nanmax(run.curves[label]) for run in runs] for label in runs[0].curves}
    return {
        "reached": reached,
        "seeds": len(runs),
        "share_interval": [round(end, 2) for end in wilson_interval(reached, len(runs))],
        "score": median_with_interval([run.score for run in runs]),
        "peaks": {label: median_with_interval(values) for label, values in peaks.items()},
        "scores": [run.score for run in runs],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="lessons, such as 01 (default: all)")
    parser.add_argument("--seeds", type=int, default=50, help="for each fixed agent")
    parser.add_argument("--other-seeds", type=int, default=20, help="for each other variant")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--json", metavar="FILE")
    options = parser.parse_args()
    if options.seeds < 1 or options.other_seeds < 0:
        parser.error("--seeds must be at least 1, and --other-seeds at least 0")
    results: dict[str, Any] = {}
    failed = False
    for path in select(options.prefixes, LESSONS):
        lesson = load_lesson(path)
        goal = as_goal(lesson.GOAL, lesson.score)
        for name, trainer in lesson.trainers.items():
            count = options.seeds if name == "fixed" else options.other_seeds
            trained = (
                run_seed(trainer, lesson.score, options.first_seed + i) for i in range(count)
            )
            runs = [replace(run, agent=Agent()) for run in trained]  # a language model is large
            if runs:
                row = results.setdefault(path.stem, {})[name] = summarise(runs, goal)
                failed |= name == "fixed" and count - row["reached"] > count // 50
                print(path.stem, name, {k: v for k, v in row.items() if k != "scores"}, flush=True)
                save(results, options.json)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
