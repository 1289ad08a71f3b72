"""The command always ends, leaves nothing running, and always reports."""

import json
import os
import signal
import subprocess
import time

import psutil
import pytest

from autograd_clinic.commands.supervision.processes import is_alive
from tests.diagnosis.support import HEALTHY
from tests.diagnosis.test_command import BROADCAST, DIAGNOSE, FOREVER

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, links or signals")


def test_a_stop_runs_no_clean_up_and_no_except_block_holds_it(run, capfd):
    body = FOREVER.replace("for _ in range(10**9):", "def update():")
    source = body + (
        "import atexit, signal\n"
        "save = lambda *_: print('cleaning up')\n"
        "atexit.register(save); signal.signal(signal.SIGTERM, save)\n"
        "while True:\n    try: update()\n    except: save()\n"
    )
    assert run(source, "--steps", "3") == (0, [])
    assert "cleaning up" not in capfd.readouterr().out


UPDATES = (
    FOREVER.replace("for _ in range(10**9):", "def update():")
    + "def train():\n    while True: update()\n"
)
ENDLESS = {
    "by hand": (0, "5 optimizer steps.", FOREVER.replace("optimizer = ", "# ").replace("optimizer.zero", "net.zero").replace("optimizer.step()", "for p in net.parameters(): p.data -= 0.1 * p.grad")),
    "no step to see": (0, "passes with no step", "import torch\nw = torch.ones(1, requires_grad=True)\nwhile True: w = (w - 0.1 * torch.autograd.grad(w.square(), w)[0]).detach().requires_grad_()"),
    "thread": (2, "in another thread", UPDATES + "import threading\nthreading.Thread(target=train).start()"),
    **{
        way: (1, "broadcast", UPDATES.replace("(4, 2))", "(4, 2)).sub(torch.ones(4))") + f"if __name__ == '__main__':\n    for _ in range(2): torch.multiprocessing.get_context('{way}').Process(target=train).start()")
        for way in ("fork", "spawn")
    },
}  # fmt: skip


@posix
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.further if name == "spawn" else ()) for name in ENDLESS],
)
def test_the_step_limit_holds(run, name, capfd):
    status, said, source = ENDLESS[name]
    result = run(source, "--steps", "5")
    out = capfd.readouterr().out
    assert (result[0], len(result[1])) == (status, status == 1) and said in out, out


@posix
@pytest.mark.parametrize(
    "ending", ["time.sleep(60)", "time.sleep(0.5)"], ids=["cut short", "by itself"]
)
def test_nothing_is_left_running(run, tmp_path, ending, monkeypatch):
    """Also where psutil cannot read some process's environment, as happens on macOS."""
    environ = psutil.Process.environ

    def sometimes_fails(process):
        if process.pid == os.getpid():
            raise SystemError
        return environ(process)

    monkeypatch.setattr(psutil.Process, "environ", sometimes_fails)
    source = f"""
import multiprocessing, os, subprocess, time
plain = subprocess.Popen(["sleep", "60"])
bare = subprocess.Popen(["/bin/sh", "-c", "trap '' TERM; exec sleep 60"], env={{}}, start_new_session=True)
orphan = subprocess.check_output("sleep 60 >/dev/null 2>&1 & echo $!", shell=True, start_new_session=True)
if not (forked := os.fork()): time.sleep(60)
open("pids", "w").write(f"{{plain.pid}} {{bare.pid}} {{int(orphan)}} {{forked}}")
{ending}
"""
    run(source, "--seconds", "1.5", "--allow-writes", ".")
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert len(pids) == 4 and not any(map(is_alive, pids))


ENDINGS = {
    "os._exit": "import os; os._exit(0)",
    "closed stdout": "import os, sys; sys.stdout.close(); sys.stdout = None; os.closerange(0, 99)",
    "segfault": "import ctypes; ctypes.string_at(0)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_report_survives(run, tmp_path, ending, capfd):
    status, (finding,) = run(BROADCAST + ENDINGS[ending], "--graph", "graph.dot")
    assert (status, finding["kind"]) == (1, "broadcast") and (tmp_path / "graph.dot").exists()
    assert "Saw 5 backward passes and 5 optimizer steps" in capfd.readouterr().out


def test_a_crash_of_the_interpreter_is_no_clean_run(run, capfd):
    assert run(HEALTHY + ENDINGS["segfault"]) == (2, [])
    assert "No findings" not in capfd.readouterr().out


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_the_script_ends_when_the_command_itself_is_stopped(tmp_path, name):
    (tmp_path / "model.pt").write_text("whole")
    (tmp_path / "temp").mkdir()
    # It reaches no further backward pass or step, as in a long evaluation.
    ending = (
        "open('model.pt', 'w').write('short')\nimport os, time\nprint(os.getpid())\ntime.sleep(99)"
    )
    (tmp_path / "train.py").write_text(HEALTHY + ending)
    with subprocess.Popen(
        [*DIAGNOSE, "--seconds", "99", "--json", "out.json", "train.py"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "temp")},
        stdout=subprocess.PIPE,
        start_new_session=True,
        # A shell's background job ignores Ctrl+C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        script = psutil.Process(int(process.stdout.readline()))
        # A terminal sends Ctrl+C to the whole group.
        (os.killpg if name == "SIGINT" else os.kill)(process.pid, getattr(signal, name))
        process.communicate(timeout=60)
    deadline = time.monotonic() + 10
    while is_alive(script) or (name == "SIGKILL" and os.listdir(tmp_path / "temp")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert (tmp_path / "model.pt").read_text() == "whole"
    if name != "SIGKILL":
        assert process.returncode == 0
        assert json.loads((tmp_path / "out.json").read_text())["judged_updates"]
