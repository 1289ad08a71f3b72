"""A diagnosed script changes none of the user's files, and reads back what it wrote."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from autograd_clinic.commands.main import main
from autograd_clinic.commands.supervision import landlock, workspace
from tests.diagnosis.test_command import DIAGNOSE

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork, links and a shell")
HAS_LANDLOCK = landlock.is_available
WRITES = """
import bz2, io, mmap, multiprocessing, os, pathlib, shutil, subprocess, sys, tarfile, tempfile, threading, time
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
    if hasattr(torch.jit, "script"): torch.jit.script(torch.nn.Linear(1, 1)).save("script.pt"); torch.jit.load("script.pt")
    assert torch.load("torch.pt") == torch.load("torch.pt", mmap=True) == 1 and open("a").read() == "old anew"
    io.FileIO("raw", "w").close(); assert isinstance(open("raw", "rb").raw, io.FileIO)
    bz2.open("bz2", "w").close(); tarfile.open("tar", "w").close()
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
    "bz2", "tar", "raw",
]  # fmt: skip


def state(path):
    if path.is_symlink():
        return path.readlink()
    if path.is_dir():
        return "folder"
    return path.exists() and (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)


def states(folder):
    return {
        path: state(path) for path in folder.rglob("*") if path.name not in ("train.py", "out.json")
    }


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"old {name}")


def outputs_in(text):
    return Path(re.search("Its outputs are in (.*)", text)[1])


@pytest.fixture(autouse=True)
def no_landlock(monkeypatch):
    """Redirection has to be enough by itself, as on macOS and Windows."""
    monkeypatch.setattr(landlock, "is_available", lambda: False)


@pytest.fixture
def large_project(monkeypatch):
    """Nothing is copied ahead."""
    monkeypatch.setattr(workspace, "MAX_ENTRIES", 0)
    monkeypatch.setattr(workspace, "MAX_BYTES", -1)


@pytest.fixture(params=["small project", "large project"])
def any_project(request):
    if request.param == "large project":
        request.getfixturevalue("large_project")


def test_no_writer_of_python_numpy_or_pytorch_changes_a_file(run, tmp_path, large_project, capfd):
    fill(tmp_path, FILES)
    (tmp_path / "empty").mkdir()
    (tmp_path / "pointer").symlink_to("pointed at")
    before = states(tmp_path)
    assert run(WRITES, "--steps", "1")[0] == 0
    assert states(tmp_path) == before
    outputs = outputs_in(capfd.readouterr().out)
    assert (outputs / "a").read_text() == "old anew" and (outputs / "tree/extra").exists()
    assert (outputs / "kept/by descriptor").read_text().startswith("new")
    assert os.listdir(outputs.parent) == ["outputs"] and not (outputs / "train.py").exists()


@pytest.mark.parametrize(
    "ending", ["", "raise SystemExit(3)", "1 / 0", "os._exit(0)", "os.abort()", "time.sleep(99)"]
)
def test_however_it_ends_its_checkpoints_are_only_among_its_outputs(
    run, tmp_path, tmp_path_factory, ending, capfd
):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    fill(tmp_path, ["model.pt", "ckpt/step900.pt"])
    fill(elsewhere, ["best.pt"])
    before = states(tmp_path) | states(elsewhere)
    names = ["model.pt", "ckpt/step1.pt", str(elsewhere / "best.pt"), str(elsewhere / "new.pt")]
    source = (
        f"import os, pathlib, time\nfor name in {names}: pathlib.Path(name).write_text('short')\n"
    )
    run(source + ending, "--seconds", "1")
    assert states(tmp_path) | states(elsewhere) == before
    out = capfd.readouterr().out
    assert f"files: ckpt/step1.pt, model.pt, {names[2]}, {names[3]}." in out
    assert [path.read_text() for path in outputs_in(out).rglob("*.pt")] == ["short"] * 4


def test_a_script_that_writes_nothing_leaves_nothing(any_project, run, tmp_path, capfd):
    fill(tmp_path, ["config.txt", "sibling.py"])
    (tmp_path / "sibling.py").write_text("pass")
    run("import sibling, tempfile\nopen('config.txt', 'r+').read()\ntempfile.mkstemp()")
    assert "outputs" not in capfd.readouterr().out and not os.listdir(tempfile.tempdir)


RANDOM_CALLS = """
import glob, os, pathlib, random, shutil, sys
top, choose = sys.argv[1], random.Random(int(sys.argv[2])).choice
def path():
    start = choose([".", top + "/project", top + "/data", "../data", os.getcwd()])
    return os.path.join(start, *(choose("abc") for _ in range(choose([1, 1, 2, 3]))))
def write(mode):
    with open(path(), mode) as file: file.write(choose("xyz"))
def tree(folder):
    return sorted((str(p.relative_to(folder)), p.is_symlink(), p.is_file() and p.read_text()) for p in pathlib.Path(folder).rglob("[abc]"))
calls = [
    lambda: write("w"), lambda: write("a"), lambda: write("r+"), lambda: write("x"), lambda: open(path()).read(),
    lambda: os.makedirs(path()), lambda: os.makedirs(path(), exist_ok=True), lambda: os.rmdir(path()),
    lambda: os.path.isfile(p := path()) and os.remove(p), lambda: shutil.rmtree(path()),
    lambda: os.path.lexists(p := path()) or os.rename(path(), p), lambda: bool(shutil.copyfile(path(), path())),
    lambda: os.path.isfile(p := path()) and os.path.isfile(q := path()) and os.replace(p, q),
    lambda: sorted(os.listdir(path())), lambda: len(glob.glob(path() + "/*")), lambda: os.path.islink(path()),
    lambda: sorted((sorted(d), sorted(f)) for _, d, f in os.walk(path())), lambda: tree(path()),
]
for _ in range(150):
    try: print("->", choose(calls)())
    except OSError as error: print("->", type(error).__name__)
print("->", tree("."), tree(top + "/data"))
"""


@pytest.mark.parametrize("seed", range(6))
def test_random_calls_give_what_they_give_under_python(
    seed, any_project, run, tmp_path, monkeypatch, capfd
):
    for top in (tmp_path / "plain", tmp_path / "diagnosed"):
        fill(top, ["project/a/a", "project/a/b/c", "project/b", "data/a", "data/b/a", "data/b/b/b"])
        (top / "project/c").symlink_to(top / "data/b")
        (top / "data/c").symlink_to("a")
        (top / "project/train.py").write_text(RANDOM_CALLS)
    command = [sys.executable, "train.py", tmp_path / "plain", str(seed)]
    plain = subprocess.check_output(command, cwd=tmp_path / "plain/project", text=True)
    before = states(top)
    monkeypatch.chdir(top / "project")
    main(["diagnose", "train.py", str(top), str(seed)])
    assert re.findall("->.*", capfd.readouterr().out) == plain.splitlines()
    assert states(top) == before


@pytest.mark.parametrize("where", ["relative", "absolute", "from __file__"])
def test_sqlite_and_shell_commands_work_on_copies(
    where, any_project, run, tmp_path, monkeypatch, capfd
):
    project = tmp_path / "my project"
    fill(project, ["runs/best.pt", "logs/old.txt", "notes.txt", "model.pt", "a b"])
    with closing(sqlite3.connect(project / "results.db", isolation_level=None)) as database:
        database.executescript(
            "pragma journal_mode=wal; create table scores (x); insert into scores values (7)"
        )
        before = states(project)
        monkeypatch.chdir(project)
        root = {
            "relative": "'.'",
            "absolute": repr(str(project)),
            "from __file__": "os.path.dirname(__file__)",
        }
        source = f"""
import os, sqlite3, subprocess
root = {root[where]}
database = sqlite3.connect(f"{{root}}/results.db", isolation_level=None)
database.execute("update scores set x = x + 1")
again = sqlite3.connect(f"file:{{root}}/results.db?mode=ro", uri=True)
os.system(f"rm -r '{{root}}/runs' '{{root}}/logs/'*; echo ' more' >> '{{root}}/notes.txt'")
os.system("echo > " + f"{{root}}/a b".replace(" ", "\\\\ "))
subprocess.run(["cp", f"{{root}}/notes.txt", f"{{root}}/model.pt"], cwd=root)
print(again.execute("select x from scores").fetchall(), os.path.exists("runs"), os.listdir("logs"), open("model.pt").read())
"""
        run(source, name=str(project / "train.py"))
        assert "[(8,)] False [] old notes.txt more" in capfd.readouterr().out
        assert states(project) == before


def test_safetensors_and_hdf5_are_redirected_outside_the_project(run, tmp_path_factory, capfd):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    fill(elsewhere, ["model.safetensors", "replay.h5"])
    before = states(elsewhere)
    run(f"""
import h5py, numpy, safetensors.numpy as safe
safe.save_file({{"w": numpy.ones(1)}}, "{elsewhere}/model.safetensors")
with h5py.File("{elsewhere}/replay.h5", "w") as file: file["r"] = [2]
print(safe.load_file("{elsewhere}/model.safetensors")["w"], h5py.File("{elsewhere}/replay.h5")["r"][:])
""")
    assert capfd.readouterr().out.startswith("[1.] [2]") and states(elsewhere) == before


def test_a_program_gets_the_folder_that_the_script_made_outside_the_project(
    run, tmp_path_factory, capfd
):
    videos = tmp_path_factory.mktemp("elsewhere") / "videos"
    run(
        f"import os\nos.mkdir('{videos}')\nos.system('echo a/b | sed /x/d > {videos}/1.mp4')\nprint(open('{videos}/1.mp4').read())"
    )
    assert capfd.readouterr().out.startswith("a/b") and not videos.exists()


def test_linux_refuses_a_writer_that_is_not_redirected(
    run, tmp_path, tmp_path_factory, large_project, monkeypatch, capfd
):
    if not HAS_LANDLOCK():
        pytest.skip("this system has no Landlock")
    monkeypatch.setattr(landlock, "is_available", HAS_LANDLOCK)
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    fill(elsewhere, ["best.pt"])
    fill(tmp_path, ["large.pt"])
    before = states(tmp_path) | states(elsewhere)
    source = f"import _io, os\nos.system('rm -r {elsewhere}')\n_io.FileIO('large.pt', 'w')"
    assert run(source)[0] == 2
    out, err = capfd.readouterr()
    assert "PermissionError" in err and "--allow-writes DIR" in out
    assert states(tmp_path) | states(elsewhere) == before
    run(source, "--allow-writes", str(elsewhere))
    assert not os.listdir(elsewhere)


def test_it_works_where_no_link_can_be_made(run, tmp_path, large_project, capfd, monkeypatch):
    """As on Windows."""
    fill(tmp_path, ["data/deep/rows.csv", "log"])
    before = states(tmp_path)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "symlink", refuse)
    run(
        "import glob\nopen('log', 'a').write('!')\nprint([open(p).read() for p in ['log', *glob.glob('*/*/*.csv')]])"
    )
    assert "['old log!', 'old data/deep/rows.csv']" in capfd.readouterr().out
    assert states(tmp_path) == before


def test_overlapping_diagnoses_and_the_real_job_keep_out_of_each_others_way(tmp_path):
    fill(tmp_path, ["best.pt", "results.csv", "out/old.txt"])
    (tmp_path / "temp").mkdir()
    (tmp_path / "train.py").write_text(
        "import shutil, sys\nopen('best.pt', 'w').write(sys.argv[1])\nopen('results.csv', 'a').write('short')\n"
        "shutil.rmtree('out')\nprint('ready')\ninput()\nprint(open('best.pt').read(), open('late.txt').read())"
    )
    options = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options["env"] = os.environ | {"TMPDIR": str(tmp_path / "temp")}
    runs = {name: subprocess.Popen([*DIAGNOSE, "train.py", name], **options) for name in "AB"}
    assert [process.stdout.readline() for process in runs.values()] == ["ready\n"] * 2
    real = {
        "best.pt": "epoch 50",
        "results.csv": "real",
        "out/notes.txt": "mine",
        "late.txt": "late",
    }
    for name, text in real.items():
        (tmp_path / name).write_text(text)
    for name, process in runs.items():
        assert process.communicate("\n")[0].startswith(f"{name} late")
    assert {name: (tmp_path / name).read_text() for name in real} == real


def test_a_full_temporary_folder_is_named_and_nothing_runs(run, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    assert run("print('ran')") == (2, None)
    out, err = capfd.readouterr()
    assert "Set TMPDIR" in err and not out and not os.listdir(tempfile.tempdir)


def test_caches_and_allowed_folders_are_written_for_real(
    run, tmp_path, tmp_path_factory, monkeypatch
):
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("HF_HOME", str(cache))
    (tmp_path / "logs").mkdir()
    run(
        f"for name in ('{cache}/model', 'logs/log', 'other'): open(name, 'w')",
        "--allow-writes",
        "logs",
    )
    assert (cache / "model").exists() and (tmp_path / "logs/log").exists()
    assert not (tmp_path / "other").exists()
