"""One training run for each seed."""

import os
import statistics
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from helpers.training.device import check_samples_on_the_cpu, unvalidated

Agent = SimpleNamespace  # or a module, or any object with its networks as attributes

Update = Callable[[Agent, Any], object]  # it learns from a batch
Case = Callable[[], tuple[Agent, Any]]  # it makes an agent, and a batch or an environment
Measures = Mapping[str, Tensor | float | Callable[[], Tensor | float]]
POINTS_PER_CURVE = 50


@dataclass
class Snapshot:
    """A training run after iteration `iteration` (from 0) of `iterations`.

    `measures` maps a curve's label to a number, or to a function that gives one. Either is read
    only when the curve gets a point, so training seldom waits for the device.
    """

    agent: Agent
    iteration: int
    iterations: int
    measures: Measures


@dataclass
class Run:
    seed: int
    agent: Agent
    score: float = float("nan")
    iterations: list[int] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)
    length: int = 0  # in iterations, once it has finished

    @torch.no_grad()
    def add_point(self, snapshot: Snapshot) -> bool:
        """Extend the curves if a point is due at this iteration, and return whether one was."""
        done, spacing = snapshot.iteration + 1, max(1, snapshot.iterations // POINTS_PER_CURVE)
        if done % spacing and 1 < done < snapshot.iterations:
            return False
        self.iterations.append(done)
        for label, measure in snapshot.measures.items():
            number = measure() if callable(measure) else measure
            self.curves.setdefault(label, []).append(float(number))
        return True


@dataclass(frozen=True)
class Goal:
    """The score that a lesson's fixed agent has to reach."""

    label: str
    threshold: float
    higher_is_better: bool = True

    def is_met(self, score: float) -> bool:
        return score >= self.threshold if self.higher_is_better else score <= self.threshold

    def check(self, runs: list[Run]) -> None:
        """Say that the median seed reached the goal, or raise `AssertionError`."""
        if not self.is_met(statistics.median(run.score for run in runs)):
            raise AssertionError(self.explain_miss(runs))
        print(f"The goal is met: {self.in_words()}, on the median seed.")

    def in_words(self) -> str:
        bound = "at least" if self.higher_is_better else "at most"
        return f"the {self.label} is {bound} {self.threshold:.4g}"

    def explain_miss(self, runs: list[Run]) -> str:
        scores = ", ".join(f"{run.score:.3g} on seed {run.seed}" for run in runs)
        return (
            f"The median missed the goal of {self.threshold:g} ({self.label}): {scores}. If you "
            "changed a cell, its update is probably still broken: run it under "
            "autograd_clinic.watch(). If not, this is rare bad luck: set CLINIC_SEED to another "
            "integer and run again. A second miss is a fault in the course."
        )


# After each iteration, a lesson's `train` yields the agent, the fraction done and its measures.
Training = Iterable[tuple[Agent, float, Measures] | Snapshot]
Trainer = Callable[[int], Training]
Score = Callable[[Agent], float]


def as_goal(goal: Goal | float, score: Score) -> Goal:
    """A number is the least score, and the first line of `score`'s docstring is its label."""
    if isinstance(goal, Goal):
        return goal
    label = (score.__doc__ or "score").strip().splitlines()[0]
    return Goal(label.removeprefix("The ").removesuffix("."), goal)


def snapshots(training: Training) -> Iterator[Snapshot]:
    for i, item in enumerate(training):
        if not isinstance(item, Snapshot):
            agent, done, measures = item
            if not 0 < done <= 1:
                raise ValueError(f"the fraction done must be above 0 and at most 1, not {done}")
            item = Snapshot(agent, i, round((i + 1) / done), measures)
        yield item


def seeds(count: int = 3) -> list[int]:
    """Return `count` consecutive seeds from `CLINIC_SEED` on, but at most `CLINIC_MAX_SEEDS`."""
    first, most = _integer("CLINIC_SEED", 0), _integer("CLINIC_MAX_SEEDS", count)
    if most < 1:
        raise ValueError(f"CLINIC_MAX_SEEDS must be at least 1, not {most}")
    return [(first + offset) % 2**32 for offset in range(min(count, most))]


def _integer(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    try:
        return int(text or default)
    except ValueError:
        raise ValueError(f"{variable} must be an integer, such as 7, not {text!r}") from None


def growing_run(training: Training, seed: int) -> Generator[Run, None, None]:
    """Train to the end, and yield the run each time that its curves get a point."""
    run = None
    with unvalidated():
        for snapshot in snapshots(training):
            run = run or Run(seed, snapshot.agent, length=snapshot.iterations)
            if run.add_point(snapshot):
                # The device has just been read, so this is the cheap moment to look for NaN.
                if _has_nan_on_a_gpu(run.agent):
                    check_samples_on_the_cpu()
                yield run
    if run is None:
        raise ValueError("training yielded nothing: it needs at least one iteration")


def _has_nan_on_a_gpu(agent: Agent) -> bool:
    parts = weights_by_part(agent).values()
    weights = [w for part in parts for w in part if w.requires_grad and not w.is_cpu]
    return bool(weights) and not nn.utils.get_total_norm(weights).isfinite()


def run_seed(
    trainer: Trainer,
    score: Score,
    seed: int,
    on_progress: Callable[[Run], None] = lambda so_far: None,
) -> Run:
    """Train to the end, keeping the curves, and score the final weights."""
    with closing(growing_run(trainer(seed), seed)) as points:
        for run in points:
            on_progress(run)
    with torch.no_grad(), unvalidated():
        run.score = float(score(run.agent))
    return run


def median_peak(runs: list[Run], curve: str) -> float:
    """The highest point of a curve, on the median seed."""
    return statistics.median(max(run.curves[curve]) for run in runs)


def parts_of(agent: Agent) -> dict[str, Any]:
    """The agent's attributes. A module keeps its networks and weights apart from the others."""
    if not isinstance(agent, nn.Module):
        return vars(agent)
    own = agent.named_parameters(recurse=False)
    return {**dict(agent.named_children()), **dict(own), **vars(agent)}


def weights_by_part(agent: Agent) -> dict[str, list[Tensor]]:
    """The agent's networks and loose weights. A shared weight counts under its first owner."""
    parts: dict[str, list[Tensor]] = {}
    seen: set[Tensor] = set()
    for name, part in parts_of(agent).items():
        if isinstance(part, nn.Module):
            parts[name] = [weight for weight in part.parameters() if weight not in seen]
        elif isinstance(part, Tensor) and part.requires_grad:
            parts[name] = [part]
        seen.update(parts.get(name, ()))
    return {name: weights for name, weights in parts.items() if weights}


def flat(weights: list[Tensor]) -> Tensor:
    """A copy of the weights' numbers, as one vector."""
    return torch.cat([weight.detach().flatten() for weight in weights])
