"""Spoil a copy of a lesson, and see nbval fail in the cell that should notice."""

import re
import subprocess
import sys

import nbformat
import pytest
from maintenance import ROOT, select

FIXED = """def update(agent, batch):
    logits = agent.actor(batch.obs)"""
SPOILERS = {
    "fix undone": ("01", FIXED, FIXED + ".detach()", "median missed the goal"),
    "error gone": ("01", "    with torch.no_grad():\n", "    if True:\n", "ran without one"),
    "silent bug gone": ("07", "batch.returns - value\n", "batch.returns - value.detach()\n", "The bug should reproduce"),
    "output changed": ("00", "torch.tensor(3.0)", "torch.tensor(4.0)", "Cell outputs differ"),
}  # fmt: skip


@pytest.mark.parametrize(
    "spoiler",
    [
        pytest.param(
            name, marks=pytest.mark.further if name in ("fix undone", "silent bug gone") else ()
        )
        for name in SPOILERS
    ],
)
def test_nbval_fails(spoiler, tmp_path):
    prefix, old, new, message = SPOILERS[spoiler]
    notebook = nbformat.read(select([prefix])[0], as_version=4)
    cell = next(c for c in notebook.cells if c.cell_type == "code" and old in c.source)
    cell.source = cell.source.replace(old, new, 1)
    nbformat.write(notebook, tmp_path / select([prefix])[0].name)
    command = [
        sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "--color=no",
        f"--nbval-sanitize-with={ROOT / 'tests' / 'nbval_sanitize.cfg'}",
        # An undone fix changes its graph first, and the score's assert should fail as well.
        f"--maxfail={9 if spoiler == 'fix undone' else 1}",
    ]  # fmt: skip
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and message in re.sub(r"\x1b\[[\d;]*m", "", done.stdout)
