"""Time what a reader waits for, cell by cell, in today's notebooks and in a release's.

Each notebook runs in a fresh kernel with its own packages, and the two take turns. Times are
seconds on the clock, so run it on a quiet machine.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections import Counter
from datetime import datetime
from pathlib import Path

import nbformat
from maintenance import LESSONS, ROOT, save, select
from nbclient import NotebookClient
from released_notebooks import RELEASE, git

# A cell counts under the first that it matches.
KINDS = {
    "training": r"display\.(train_all|train_and_plot|sweep|plot_runs|plot_speed)\(",
    "imports": r"(?m)^import ",
    "animations": r"display\.(animate|show_task|plot_episode|plot_driving)\(",
    "graphs": r"make_dot\(|\.graph\(",
    "other": "",
}


def milliseconds_by_kind(path: Path) -> Counter[str]:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": path.parent}}).execute(
        env={**os.environ, "PYTHONPATH": str(path.parent.parent), "CLINIC_DEVICE": "cpu"}
    )
    milliseconds: Counter[str] = Counter()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            start, end = (
                datetime.fromisoformat(cell.metadata.execution[f"iopub.status.{state}"])
                for state in ("busy", "idle")
            )
            kind = next(kind for kind, sign in KINDS.items() if re.search(sign, cell.source))
            milliseconds[kind] += round(1000 * (end - start).total_seconds())
    return milliseconds


def in_seconds(milliseconds: Counter[str]) -> dict[str, float]:
    return {kind: round(milliseconds[kind] / 1000, 1) for kind in KINDS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="lessons, such as 01 (default: all in both)")
    parser.add_argument("--release", default=RELEASE, metavar="COMMIT")
    parser.add_argument("--json", metavar="FILE")
    options = parser.parse_args()
    released = git("ls-tree", "--name-only", f"{options.release}:notebooks").split()
    paths = select(options.prefixes, sorted(path for path in LESSONS if path.name in released))
    totals: dict[str, Counter[str]] = {"release": Counter(), "today": Counter()}
    results: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as folder:
        git("archive", "--output", f"{folder}/release.tar", options.release)
        subprocess.run(["tar", "-xf", "release.tar"], cwd=folder, check=True)
        for path in paths:
            row = {}
            for side, root in (("release", Path(folder)), ("today", ROOT)):
                spent = milliseconds_by_kind(root / "notebooks" / path.name)
                totals[side] += spent
                row[side] = in_seconds(spent)
            print(path.stem, row, flush=True)
            results[path.stem] = row
            save(results, options.json)
    total = {side: in_seconds(spent) for side, spent in totals.items()}
    share = totals["today"]["training"] / totals["release"]["training"]
    print(f"all {total}\nTraining takes {share:.2f} of the release's time.")
    save({**results, "all": total, "training_share": share}, options.json)


if __name__ == "__main__":
    main()
