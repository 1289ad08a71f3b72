"""Imports run one way, and private PyTorch names stay in one file."""

import ast
import re
import subprocess
import sys

import pytest
from maintenance import ROOT

from tests.diagnosis.support import CUT

SOURCES = sorted([*ROOT.glob("autograd_clinic/**/*.py"), *ROOT.glob("helpers/**/*.py")])
FORWARDERS = {"helpers.display", "helpers.exercises"}
DIAGNOSIS = {"facts", "recorder", "rules", "drawing", "report"}
MAY_IMPORT = {
    "helpers": set(),
    "facts": set(),
    "recorder": {"facts"},
    "rules": {"facts"},
    "drawing": {"facts"},
    "report": {"facts", "recorder", "rules", "drawing"},
    "course": {"helpers", *DIAGNOSIS},
    "commands": {"course", *DIAGNOSIS},
    "entry": {"commands", "report", "rules"},
    "forwarder": {"course"},
}


def room(module):
    package, part, *_ = [*module.split("."), ""]
    if package == "helpers":
        return "forwarder" if f"helpers.{part}" in FORWARDERS else "helpers"
    return part if part in MAY_IMPORT else "entry"


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this test"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    wrong = []
    for path in SOURCES:
        here = room(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for module in imported_by(path):
            is_ours = module.split(".")[0] in ("autograd_clinic", "helpers")
            if is_ours and room(module) not in {here, *MAY_IMPORT[here]}:
                wrong.append(f"{path.relative_to(ROOT)} imports {module}")
    assert wrong == []


def test_only_the_ways_in_are_outside_a_room():
    loose = {path.stem for path in ROOT.glob("autograd_clinic/*.py")}
    assert loose <= {"__init__", "__main__", "cli"}


def test_private_pytorch_names_stay_in_one_file():
    private = re.compile(
        r"\btorch(\.\w+)*\._[a-zA-Z]|\._(base|version|sequence_nr|raw_saved_\w+)\b"
    )
    found = [path.name for path in SOURCES if private.search(path.read_text("utf-8"))]
    assert found == ["torch_internals.py"]


def test_helpers_stays_small():
    assert sum(len(p.read_text("utf-8").splitlines()) for p in ROOT.glob("helpers/**/*.py")) < 1500


@pytest.mark.parametrize(
    "arguments",
    [["-m", "autograd_clinic", "diagnose", "train.py"], ["watched.py"]],
    ids=["command", "watch"],
)
def test_the_diagnosis_works_beside_a_users_own_helpers(arguments, tmp_path):
    (tmp_path / "helpers.py").write_text("MINE = True\n")
    (tmp_path / "train.py").write_text("from helpers import MINE\n" + CUT)
    (tmp_path / "watched.py").write_text(
        "import autograd_clinic\nwith autograd_clinic.watch():\n    import train\n"
    )
    done = subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1. cut-graph (fault)" in done.stdout + done.stderr
