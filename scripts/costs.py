"""Measure what things cost: each notebook, ten times the training, watching, and a long graph.

Run it on a quiet machine. `notebooks` and `scaling` need Linux or macOS.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from maintenance import LESSONS, NOTEBOOKS, fixed_update, save, select
from rerun import execute

from autograd_clinic import watch
from autograd_clinic.course.loader import load_lesson
from helpers.training.device import unvalidated
from helpers.training.runs import snapshots

Row = dict[str, float]


def peak_megabytes(who: int = resource.RUSAGE_SELF) -> int:
    return resource.getrusage(who).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def notebook(path: Path) -> Row:
    start = time.perf_counter()
    execute(path)
    return {"s": time.perf_counter() - start, "peak_mb": peak_megabytes(resource.RUSAGE_CHILDREN)}


@unvalidated()
def scaling(path: Path) -> Row:
    lesson = load_lesson(path)
    train = partial(lesson.train, fixed_update(lesson))
    usual = next(snapshots(train(0))).iterations
    row: Row = {}
    for factor in (1, 10):
        start = time.process_time()
        deque(train(0, iterations=factor * usual), maxlen=0)
        row |= {f"x{factor}_s": time.process_time() - start, f"x{factor}_mb": peak_megabytes()}
    return row


@unvalidated()
def watching(path: Path) -> Row:
    """Whole training loops, rollouts included, as multiples of the plain loop."""
    lesson = load_lesson(path)
    train = partial(lesson.train, fixed_update(lesson))
    iterations = min(200, next(snapshots(train(0))).iterations // 3)

    def seconds(context: Callable[[], Any]) -> float:
        start = time.process_time()
        with context():
            deque(train(0, iterations=iterations), maxlen=0)
        return time.process_time() - start

    ways: dict[str, Callable[[], Any]] = {
        "plain": nullcontext,
        "watch": watch,
        "anomaly": anomaly_mode,
    }
    rounds = [{name: seconds(way) for name, way in ways.items()} for _ in range(3)]
    return {
        name: statistics.median(times[name] / times["plain"] for times in rounds)
        for name in ("watch", "anomaly")
    }


def anomaly_mode() -> Any:
    return torch.autograd.set_detect_anomaly(True)


def growth(steps: int) -> Row:
    """One graph through `steps` steps of a recurrent policy."""
    cell = torch.nn.GRUCell(4, 4)
    optimizer = torch.optim.SGD(cell.parameters(), lr=0.01)

    def update() -> None:
        state, log_probs = torch.zeros(4), []
        for obs in torch.randn(steps, 4):
            state = cell(obs, state)
            policy = torch.distributions.Categorical(logits=state)
            log_probs.append(policy.log_prob(policy.sample()))
        (torch.stack(log_probs) * torch.randn(steps)).mean().backward()
        optimizer.step()

    times = [time.process_time()]
    update()
    times.append(time.process_time())
    with watch() as report:
        update()
    times.append(time.process_time())
    assert report.judged and not report.findings, report
    times.append(time.process_time())
    report.graph()
    times.append(time.process_time())
    names = ("plain_s", "watched_s", "rules_s", "picture_s")
    return {**{n: b - a for n, (a, b) in zip(names, pairwise(times))}, "peak_mb": peak_megabytes()}


MEASURES: dict[str, Callable[[Any], Row]] = {
    "growth": growth,
    "notebooks": notebook,
    "scaling": scaling,
    "watch": watching,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("prefixes", nargs="*", help="notebooks, such as 01 (default: all)")
    parser.add_argument("--json", metavar="FILE")
    options = parser.parse_args()
    results = {}
    paths = select(options.prefixes, NOTEBOOKS if options.measure == "notebooks" else LESSONS)
    subjects: dict[str, Any] = {path.stem: path for path in paths}
    if options.measure == "growth":
        subjects = {f"{steps} steps": steps for steps in (1_500, 15_000)}
    for label, subject in subjects.items():
        # A new process for each, because a peak of memory cannot be reset.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            row = pool.submit(MEASURES[options.measure], subject).result()
        results[label] = {name: round(value, 2) for name, value in row.items()}
        print(label, results[label], flush=True)
        save(results, options.json)


if __name__ == "__main__":
    main()
