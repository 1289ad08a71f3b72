"""Run the lessons' code on a simulated second device, where a stray CPU tensor raises an error.

Every cell runs, with the exercises solved and every choice of "Try it", but each training run stops
after two iterations, and a tiny GPT-2 stands in for the pretrained one. This is no GPU result: it
shows neither speed nor CUDA's own faults.
"""

import argparse
import io
import os
import re
import sys
import traceback
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import nbformat
import torch
from maintenance import LESSONS, select
from matplotlib.figure import Figure
from PIL import Image
from simulated_device import DEVICE, launches, waits

from autograd_clinic.course.display.panel import Panel
from autograd_clinic.course.exercises.pretrained import tiny_gpt2
from autograd_clinic.course.loader import load_lesson
from helpers.training import runs
from helpers.training.device import unvalidated

ITERATIONS = 2


def sources(path: Path) -> list[str]:
    """Return the notebook's code, with each printed solution in the place of its exercise."""
    cells = [(c, c.metadata.get("tags", ())) for c in nbformat.read(path, 4).cells]
    solutions = (c.source.split("```")[1][len("python") :] for c, t in cells if "solution" in t)
    return [
        next(solutions) if "exercise" in tags else cell.source
        for cell, tags in cells
        if cell.cell_type == "code" and "setup" not in tags and not cell.source.startswith("%")
    ]


def try_every_choice(panel: Panel) -> None:
    texts = [panel.text]
    for control in panel.controls.values():
        for label in control.options[1:]:
            control.value = label
            texts.append(panel.text)
    for text in texts:  # some choices raise a lesson's own error, on any device
        if re.search(f"Error.*{DEVICE.type}", text):
            raise RuntimeError(text)


def run_notebook(path: Path) -> None:
    whole_run, scope = runs.snapshots, dict[str, Any]()
    with (
        patch.object(runs, "snapshots", lambda training: islice(whole_run(training), ITERATIONS)),
        patch.object(runs, "POINTS_PER_CURVE", sys.maxsize),
        patch.object(Figure, "savefig", lambda _, to, **__: Image.new("P", (9, 9)).save(to, "png")),
        patch("helpers.pretrained.load_model", lambda _: tiny_gpt2(blocks=6)),
        redirect_stdout(io.StringIO()),
    ):
        for source in sources(path):
            exec(source.replace("display.try_it(", "panel = display.try_it("), scope)
        try_every_choice(scope["panel"])


def count(path: Path, counted: int) -> str:
    """Count the operations of one iteration of the fixed agent, between two points of its chart."""
    with unvalidated():
        training = runs.snapshots(load_lesson(path).trainers["fixed"](0))
        iterations = next(training).iterations
        launches.clear(), waits.clear()  # type: ignore[func-returns-value]
        done = len(list(islice(training, counted)))
    each = launches.total() / done
    commonest = ", ".join(f"{name} {n / done:.0f}" for name, n in launches.most_common(4))
    cells = iterations, round(each), f"{each * iterations:,.0f}", f"{waits.total() / done:g}"
    return f"| {path.name[:2]} | {' | '.join(map(str, cells))} | {commonest} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="lessons, such as 01 (default: all)")
    parser.add_argument("--count", action="store_true", help="count launches and waits instead")
    parser.add_argument("--iterations", type=int, default=10, help="how many to count over")
    options = parser.parse_args()
    torch.set_num_threads(1)
    os.environ["CLINIC_MAX_SEEDS"] = "1"
    failed = False
    with patch("helpers.training.device.training_device", lambda: DEVICE):
        if options.count:
            print("| Lesson | Iterations | Launches in each | In all | Waits in each | Commonest |")
            for path in select(options.prefixes, LESSONS):
                print(count(path, options.iterations), flush=True)
            return 0
        for path in select(options.prefixes, LESSONS):
            launches.clear()
            try:
                run_notebook(path)
                print(f"{path.stem}: {launches.total()} operations on the device", flush=True)
            except Exception:
                failed = True
                print(f"{path.stem} FAILED\n{traceback.format_exc(-8)[:3000]}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
