"""The layout's rules that import-linter does not check. `pyproject.toml` has those on imports."""

import re
import subprocess
import sys
from collections import Counter

import pytest
from maintenance import ROOT

from tests.diagnosis.support import CUT

SOURCES = sorted([*ROOT.glob("autograd_clinic/**/*.py"), *ROOT.glob("helpers/**/*.py")])


def test_private_pytorch_names_stay_in_one_file():
    private = re.compile(
        r"\btorch(\.\w+)*\._[a-zA-Z]|\._(base|version|sequence_nr|raw_saved_\w+)\b"
    )
    found = [path.name for path in SOURCES if private.search(path.read_text("utf-8"))]
    assert found == ["torch_internals.py"]


def test_each_type_name_has_one_meaning():
    names = Counter(
        name
        for path in SOURCES
        for name in re.findall(
            r"^(?:class )?([A-Z][a-z]\w*)(?: = |[:(])", path.read_text("utf-8"), re.M
        )
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_helpers_stays_small():
    assert sum(len(p.read_text("utf-8").splitlines()) for p in ROOT.glob("helpers/**/*.py")) < 1600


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
