"""The GPU run's record, tried on the CPU, so that it works on the day that there is a GPU."""

import json
import subprocess
import sys
import time

import pytest
from maintenance import ROOT


def gpu_run(file, *options):
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "tests/course/test_gpu.py"]
    command += ["--gpu-device=cpu", f"--timings={file}", *options]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL)


@pytest.mark.further
def test_a_run_that_is_killed_keeps_its_results_and_names_the_rest(tmp_path):
    file = tmp_path / "results.json"
    with gpu_run(file) as run:
        while run.poll() is None and not (file.exists() and "with 256" in file.read_text()):
            time.sleep(0.05)
        run.kill()
    saved = json.loads(file.read_text())
    outcomes = list(saved["tests"].values())
    assert saved["device"] == "cpu" and saved["steps_per_s with 64 environments"]["CPU"] > 0
    assert outcomes[:2] == ["Skipped: only for CUDA", "passed"] and outcomes[-1] == "not run"


def test_what_does_not_fit_in_the_time_is_not_called_passed(tmp_path):
    file = tmp_path / "results.json"
    assert gpu_run(file, "--minutes=0.001").wait() == 0
    outcomes = set(json.loads(file.read_text())["tests"].values())
    assert outcomes == {"Skipped: out of time", "Skipped: only for CUDA"}
