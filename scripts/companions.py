"""Train each lesson's script in `examples/`, as it is and with its repair, and print a table.

Exits with 1 if a repaired script misses its goal on any seed.
"""

import argparse
import io
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from maintenance import LESSONS, ROOT, save, select

from autograd_clinic.course import catalogue

EXAMPLES = ROOT / "examples"
FIRST_SEED = 1000  # tune on seeds below 100, so that these stay fresh
GOALS = {entry.number: entry.script_goal for entry in catalogue.LESSONS}


@dataclass(frozen=True)
class Outcome:
    score: float | None  # None if the script crashed
    seconds: float
    last_lines: list[str]

    def reaches(self, goal: float) -> bool:
        return self.score is not None and self.score >= goal


def repaired_copy(script: Path, folder: Path) -> Path:
    copy = Path(shutil.copy(script, folder))
    diff = script.parent / "fixes" / f"{script.stem}.diff"
    subprocess.run(["git", "apply", diff], cwd=folder, check=True)
    return copy


def train(script: Path, seed: int) -> Outcome:
    """A script's last line ends in its score."""
    output, start = io.StringIO(), time.process_time()
    try:
        with patch.object(sys, "argv", [str(script), str(seed)]), redirect_stdout(output):
            runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        return Outcome(None, time.process_time() - start, repr(error).splitlines()[:1])
    lines = output.getvalue().splitlines()
    return Outcome(float(lines[-1].split()[-1]), time.process_time() - start, lines[-2:])


def table_row(name: str, variant: str, outcomes: list[Outcome], goal: float) -> str:
    reached = f"{sum(outcome.reaches(goal) for outcome in outcomes)} of {len(outcomes)}"
    scores = ", ".join("crash" if o.score is None else f"{o.score:g}" for o in outcomes)
    seconds = median(outcome.seconds for outcome in outcomes)
    return f"| {name} | {variant} | {goal:g} | {reached} | {scores} | {seconds:.0f} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="lessons, such as 01 (default: all)")
    parser.add_argument("--seeds", type=int, default=3, help="for each script and each repair")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--json", metavar="FILE")
    options = parser.parse_args()
    if options.seeds < 1 or options.first_seed < 0:
        parser.error("--seeds must be at least 1, and --first-seed at least 0")
    lessons = select(options.prefixes, LESSONS)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    torch.set_num_threads(1)
    results: dict[str, Any] = {}
    failed = False
    print("| Script | Variant | Goal | Seeds at the goal | Greedy returns | Median CPU seconds |")
    print("|---|---|--:|---|---|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for lesson in lessons:
            script, goal = EXAMPLES / f"{lesson.stem}.py", GOALS[lesson.stem[:2]]
            variants = {"as it is": script, "repaired": repaired_copy(script, Path(folder))}
            for variant, path in variants.items():
                outcomes = [train(path, seed) for seed in seeds]
                failed |= variant == "repaired" and not all(o.reaches(goal) for o in outcomes)
                print(table_row(lesson.stem, variant, outcomes, goal), flush=True)
                results.setdefault(lesson.stem, {})[variant] = [asdict(o) for o in outcomes]
                save(results, options.json)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
