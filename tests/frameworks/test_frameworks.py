"""The diagnosis on other people's libraries, with tiny random models."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from maintenance import select

from tests.course.support import cells

pytestmark = pytest.mark.frameworks

CORRECT = [
    "trl_grpo", "trl_grpo epochs", "trl_grpo epochs lora", "trl_dpo", "trl_dpo lora",
    "peft_lora", "peft_lora reentrant", "peft_lora dora", "lightning_agents", "lightning_agents manual",
    "torchrl_losses dqn", "torchrl_losses ppo", "torchrl_losses sac",
    "tianshou_algorithms dqn", "tianshou_algorithms ppo", "tianshou_algorithms sac",
]  # fmt: skip


def diagnose(program, folder):
    name, *arguments = program.split()
    script = Path(__file__).parent / "programs" / f"{name}.py"
    command = [sys.executable, "-m", "autograd_clinic", "diagnose", "--steps", "200"]
    command += ["--json", "out.json", "--graph", "graph.dot", script, *arguments]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=folder, env=offline, capture_output=True, text=True)
    return done, json.loads((folder / "out.json").read_text())


@pytest.mark.parametrize("program", CORRECT)
def test_correct_training_is_judged_and_has_no_finding(program, tmp_path):
    done, report = diagnose(program, tmp_path)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert report["judged_updates"] >= 2 and "Could not see" not in done.stdout
    if "lora" not in program:  # where most weights are frozen
        assert "weights get no gradient" not in (tmp_path / "graph.dot").read_text("utf-8")


def test_a_fault_under_a_framework_names_the_users_line_and_call(tmp_path):
    done, report = diagnose("lightning_agents bug", tmp_path)
    assert [finding["kind"] for finding in report["findings"]] == ["broadcast"]
    assert (
        "in DQN.training_step()\n       loss = F.mse_loss(" in done.stdout
        and ").fit(" in done.stdout
    )


@pytest.mark.parametrize("number", ["17", "18", "19"])
def test_a_lessons_library_code_does_what_it_says(number, tmp_path):
    (cell,) = cells(select([number])[0], "framework")
    code = re.search(r"```python\n(.*?)```", cell.source, re.S)[1]
    assert code.count("assert ") >= 2
    command = [sys.executable, "-c", f"from given_by_the_reader import *\n{code}"]
    settings = {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(Path(__file__).parent / "programs")}
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
