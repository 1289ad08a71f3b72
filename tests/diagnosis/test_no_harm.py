"""The command loses nothing, always ends, and always reports."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from autograd_clinic.commands.supervision.processes import is_alive
from tests.diagnosis.support import HEALTHY
from tests.diagnosis.test_command import BROADCAST, FOREVER

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, links or signals")
WRITES = """
import mmap, multiprocessing, os, pathlib, shutil, subprocess, sys, tempfile, threading, time
import numpy as np, torch

def in_a_worker(name):
    open(name, "w").write("new")

if __name__ == "__main__":
    open("w", "w").write("new"); open("a", "a").write("new"); open("r+", "r+").write("new")
    os.write(os.open("os.open", os.O_WRONLY), b"new"); open(b"bytes", "wb")
    os.write(os.open("by descriptor", os.O_WRONLY, dir_fd=os.open("kept", os.O_RDONLY)), b"new")
    os.truncate("truncate", 1); os.remove("remove"); os.chmod("chmod", 0o400); os.utime("utime", (0, 0))
    os.rename("rename", "renamed"); open("renamed", "w").write("new")
    open("draft", "w").write("new"); os.replace("draft", "replace")
    os.link("link", "linked"); open("linked", "w").write("new")
    open("pointer", "w").write("new"); os.remove("pointer"); open("pointer", "w").write("plain")
    pathlib.Path("write_text").write_text("new"); pathlib.Path("unlink").unlink(); os.rmdir("empty")
    shutil.copy("w", "copy"); shutil.move("move", "kept"); shutil.copytree("tree", "kept", dirs_exist_ok=True)
    shutil.rmtree("tree"); os.mkdir("tree"); open("tree/extra", "w")
    os.rename("folder", "old folder"); os.rename(tempfile.mkdtemp(dir="."), "folder")
    np.save("save.npy", [1]); np.savez("savez.npz", [1]); np.savetxt("savetxt", [1]); np.ones(1).tofile("tofile")
    np.memmap("memmap", np.uint8, "r+")[:] = 0
    torch.save(1, "torch.pt"); torch.save(1, pathlib.Path("modèle.pt"))
    torch.save(1, "legacy.pt", _use_new_zipfile_serialization=False)
    torch.jit.script(torch.nn.Linear(1, 1)).save("script.pt")
    thread = threading.Thread(target=in_a_worker, args=["thread"]); thread.start(); thread.join()
    for way in ("fork", "spawn"):
        worker = multiprocessing.get_context(way).Process(target=in_a_worker, args=[way]); worker.start(); worker.join()
    subprocess.run([sys.executable, "-c", "open('subprocess', 'w')"])
    os.chdir("kept"); open("../chdir", "w").write("new")
    weight = torch.ones(1, requires_grad=True)
    for _ in range(2):
        weight.sum().backward(); weight.data -= weight.grad
"""
FILES = [
    "w", "a", "r+", "os.open", "bytes", "kept/by descriptor", "truncate", "remove", "chmod", "utime",
    "rename", "replace", "link", "pointed at", "write_text", "unlink", "copy", "move", "tree/deep/leaf",
    "kept/deep/leaf", "folder/inner", "save.npy", "savez.npz", "savetxt", "tofile", "memmap", "torch.pt",
    "modèle.pt", "legacy.pt", "script.pt", "thread", "fork", "spawn", "subprocess", "chdir",
]  # fmt: skip


def state(path):
    if path.is_symlink():
        return path.readlink()
    if path.is_dir():
        return "folder"
    return path.exists() and (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)


@posix
def test_a_run_that_is_cut_short_leaves_every_file_as_it_was(run, tmp_path, capfd):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"old {name}")
    (tmp_path / "empty").mkdir()
    (tmp_path / "pointer").symlink_to("pointed at")
    before = {path: state(path) for path in tmp_path.rglob("*")}
    assert run(WRITES, "--steps", "1")[0] == 0
    assert {path: state(path) for path in before} == before
    out = capfd.readouterr().out
    assert f"and {len(FILES) + 1 - 20} more." in out and "New from the short run" in out
    short_run = Path(re.search("versions are in (.*)", out)[1])
    assert (short_run / "a").read_text() == "old anew"
    assert (short_run / "tree/extra").exists() and not (tmp_path / "tree/extra").exists()
    assert [path.name for path in short_run.parent.iterdir()] == ["short-run"]


@pytest.mark.parametrize("ending", ["", "raise SystemExit(3)", "1 / 0", "os._exit(0)"])
def test_a_script_that_reaches_its_own_end_keeps_what_it_wrote(run, tmp_path, ending, capfd):
    (tmp_path / "log").write_text("old")
    run(f"import os, pathlib\npathlib.Path('log').write_text('new')\n{ending}")
    assert (tmp_path / "log").read_text() == "new" and "Protected" not in capfd.readouterr().out
    assert not os.listdir(sys.modules["tempfile"].tempdir)


def test_a_stop_runs_no_clean_up_and_no_except_block_holds_it(run, tmp_path):
    (tmp_path / "model.pt").write_text("step 999")
    body = FOREVER.replace("for _ in range(10**9):", "def update():")
    source = body + (
        "import atexit, signal, subprocess\n"
        "save = lambda *_: subprocess.run('echo short > model.pt', shell=True)\n"
        "atexit.register(save); signal.signal(signal.SIGTERM, save)\n"
        "while True:\n    try: update()\n    except: save()\n"
    )
    assert run(source, "--steps", "3") == (0, [])
    assert (tmp_path / "model.pt").read_text() == "step 999"


def test_a_save_that_the_time_limit_cuts_is_undone(run, tmp_path, capfd):
    (tmp_path / "model.pt").write_text("whole")
    source = "import time\nwith open('model.pt', 'w') as file:\n    print('saving')\n"
    source += "    while True:\n        try: time.sleep(9)\n        except: pass"
    assert run(source, "--seconds", "1") == (2, [])
    out = capfd.readouterr().out
    assert (tmp_path / "model.pt").read_text() == "whole"
    assert out.startswith("saving") and "left as before: model.pt." in out


def test_a_file_that_cannot_be_copied_first_is_not_written(run, tmp_path, capfd):
    (tmp_path / "model.pt").write_text("whole")
    source = "import shutil\ndef full(*a, **k): raise OSError('No space left')\nshutil.copy2 = full\nopen('model.pt', 'w')"
    assert run(source)[0] == 2
    assert (
        tmp_path / "model.pt"
    ).read_text() == "whole" and "No space left" in capfd.readouterr().out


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
@pytest.mark.parametrize("name", ENDLESS)
def test_the_step_limit_holds(run, name, capfd):
    status, said, source = ENDLESS[name]
    result = run(source, "--steps", "5")
    out = capfd.readouterr().out
    assert (result[0], len(result[1])) == (status, status == 1) and said in out, out


@posix
@pytest.mark.parametrize(
    "ending", ["time.sleep(60)", "time.sleep(0.5)"], ids=["cut short", "by itself"]
)
def test_nothing_is_left_running(run, tmp_path, ending):
    source = f"""
import multiprocessing, os, subprocess, time
plain = subprocess.Popen(["sleep", "60"])
bare = subprocess.Popen(["/bin/sh", "-c", "trap '' TERM; exec sleep 60"], env={{}}, start_new_session=True)
orphan = subprocess.check_output("sleep 60 >/dev/null 2>&1 & echo $!", shell=True, start_new_session=True)
if not (forked := os.fork()): time.sleep(60)
open("pids", "w").write(f"{{plain.pid}} {{bare.pid}} {{int(orphan)}} {{forked}}")
{ending}
"""
    run(source, "--seconds", "1.5")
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
def test_files_are_put_back_when_the_command_itself_is_stopped(tmp_path, name):
    (tmp_path / "model.pt").write_text("whole")
    (tmp_path / "train.py").write_text(
        FOREVER + "    open('model.pt', 'w').write('short')\n    open('began', 'w')"
    )
    command = [
        sys.executable,
        "-m",
        "autograd_clinic",
        "diagnose",
        "--seconds",
        "99",
        "--json",
        "out.json",
        "train.py",
    ]
    temporary = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=temporary,
        stdout=subprocess.PIPE,
        start_new_session=True,
        # A shell's background job ignores Ctrl+C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while not (tmp_path / "began").exists() and process.poll() is None:
            time.sleep(0.05)
        (script,) = psutil.Process(process.pid).children()
        # A terminal sends Ctrl+C to the whole group.
        (os.killpg if name == "SIGINT" else os.kill)(process.pid, getattr(signal, name))
        process.communicate(timeout=60)
    assert (tmp_path / "model.pt").read_text() == "whole"
    assert not is_alive(script) or script.wait(10) is not False
    if name != "SIGKILL":
        assert (
            process.returncode == 0
            and json.loads((tmp_path / "out.json").read_text())["judged_updates"]
        )
