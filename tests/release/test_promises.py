"""What commit f668015 released still works. `f668015.json` describes that commit: never edit it."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
import torch
from maintenance import ROOT

from helpers import exercises, training
from tests.course.support import cells
from tests.diagnosis.support import CUT, HEALTHY
from tests.release.interface import describe

RELEASED = json.loads(Path(__file__).with_name("f668015.json").read_text())


def assert_takes_the_same_calls(old, new):
    positional = [p for p in old if p[1].startswith("POSITIONAL")]
    assert [p[:2] for p in new[: len(positional)]] == [p[:2] for p in positional]
    defaults = {name: default for name, _, default in new}
    for name, _, default in old:
        assert name in defaults and default in (None, defaults[name])
    added = [p for p in new if p[0] not in {name for name, _, _ in old}]
    assert all(default is not None or kind.startswith("VAR") for _, kind, default in added)


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_takes_the_same_calls(name):
    module_name, _, attribute = name.rpartition(".")
    module = importlib.import_module(module_name)
    assert attribute in module.__all__
    old, new = RELEASED["names"][name], describe(getattr(module, attribute))
    assert_takes_the_same_calls(old["parameters"], new["parameters"])
    for member, parameters in old["members"].items():
        assert member in new["members"]
        if parameters is not None:
            assert_takes_the_same_calls(parameters, new["members"][member])


@pytest.mark.parametrize(
    "changed",
    [lambda b, a=1: 0, lambda a: 0, lambda a, b=2: 0, lambda a, b: 0, lambda a, b=1, *, c: 0],
    ids=["reordered", "dropped", "new default", "no default", "newly required"],
)
def test_a_changed_signature_is_noticed(changed):
    with pytest.raises(AssertionError):
        assert_takes_the_same_calls(
            describe(lambda a, b=1: 0)["parameters"], describe(changed)["parameters"]
        )


def test_notebook_names_task_ids_and_exercise_ids_stay():
    assert all((ROOT / "notebooks" / name).is_file() for name in RELEASED["notebooks"])
    for task in RELEASED["tasks"]:
        env = gymnasium.make(task, render_mode=None)
        assert env.reset(seed=0)[0] in env.observation_space
    assert not any(
        exercises.check(name, lambda agent, batch: None) for name in RELEASED["exercises"]
    )


def test_the_variables_stay(monkeypatch):
    monkeypatch.setenv("CLINIC_SEED", "7")
    monkeypatch.setenv("CLINIC_DEVICE", "cpu")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert (training.seeds(), training.prepare().type) == ([7, 8, 9], "cpu")

    installs = []
    monkeypatch.setenv("CLINIC_SOURCE", "my-source")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setattr("importlib.import_module", lambda name: None)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: installs.append(command[-1]))
    for name in RELEASED["notebooks"]:
        exec(cells(ROOT / "notebooks" / name, "setup")[0].source, {})
    assert installs == ["my-source[course]"] * len(RELEASED["notebooks"])


def command(folder, *arguments, **variables):
    line = [sys.executable, "-m", "autograd_clinic", *arguments]
    return subprocess.run(
        line, cwd=folder, env=os.environ | variables, capture_output=True
    ).returncode


@pytest.mark.parametrize(("source", "status"), [(HEALTHY, 0), (CUT, 1), ("1 / 0", 2)], ids=range(3))
def test_diagnose_keeps_its_flags_fields_and_exit_codes(source, status, tmp_path):
    (tmp_path / "train.py").write_text("import sys; assert sys.argv[1:] == ['--mine']\n" + source)
    flags = ["--json", "out.json", "--graph", "graph.dot", "--steps", "3"]
    assert command(tmp_path, "diagnose", *flags, "train.py", "--mine") == status
    assert (tmp_path / "graph.dot").exists() == (status != 2)
    findings = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert len(findings) == (status == 1)
    for finding in findings:
        assert all(type(finding[field]) is str for field in ("message", "fix"))
        assert [finding[field] for field in ("kind", "level", "file", "line", "lesson")] == [
            "cut-graph", "fault", str(tmp_path / "train.py"), 6, "02_td_data",
        ]  # fmt: skip


def test_the_other_commands_keep_their_flags_and_exit_codes(tmp_path):
    assert command(tmp_path, "lessons", "--student", "copies") == 0
    assert {path.name for path in (tmp_path / "copies").iterdir()} >= set(RELEASED["notebooks"])
    assert command(tmp_path, "check", CLINIC_DEVICE="abacus") == 1
    assert command(tmp_path, "no-such-command") == 2
