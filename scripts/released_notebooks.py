"""Run a release's own notebooks, as learners still have them, against today's package.

Each exercise is replaced by its printed solution, and every check has to pass.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from maintenance import ROOT, select
from nbclient.exceptions import CellExecutionError
from rerun import execute

RELEASE = "f668015"
CHECK = re.compile(r'exercises\.check\("\w+", \w+\)')


def git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{done.stderr.strip()}\nA shallow clone needs `git fetch --unshallow` first.")
    return done.stdout


def solve(notebook: nbformat.NotebookNode) -> int:
    """Paste in the printed solutions, and assert their checks. Returns how many there are."""
    starters, solutions = (
        [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]
        for tag in ("exercise", "solution")
    )
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    checks = [(cell, call) for cell in code for call in CHECK.findall(cell.source)]
    for starter, solution, (cell, call) in zip(starters, solutions, checks, strict=True):
        starter.source = solution.source.split("```python\n")[1].split("```")[0]
        cell.source += f"\nassert (result := {call}), result"
    return len(checks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="notebooks, such as 01 (default: all)")
    parser.add_argument("--release", default=RELEASE, metavar="COMMIT")
    options = parser.parse_args()
    folder = f"{options.release}:notebooks"
    names = [Path(name) for name in git("ls-tree", "--name-only", folder).split()]
    failures = 0
    for name in select(options.prefixes, names):
        notebook = nbformat.reads(git("show", f"{folder}/{name}"), as_version=4)
        solved = solve(notebook)
        with tempfile.TemporaryDirectory() as elsewhere:
            nbformat.write(notebook, Path(elsewhere, name))
            try:
                execute(Path(elsewhere, name))
            except CellExecutionError as error:
                failures += 1
                print(f"FAIL  {name}\n{error}", flush=True)
            else:
                print(f"ok    {name}, with {solved} solution(s)", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
