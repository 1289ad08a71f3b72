"""`autograd-clinic diagnose`."""

import itertools
import json
import os
import re
import site
import subprocess
import sys
import venv
from pathlib import Path

import nbformat
import pytest

from autograd_clinic.commands import CommandError, limits, outputs
from autograd_clinic.commands.main import main
from autograd_clinic.diagnosis.drawing.render import LEGEND
from tests.diagnosis.support import CUT, HEALTHY

DIAGNOSE = [sys.executable, "-m", "autograd_clinic", "diagnose"]
FOREVER = HEALTHY.replace("range(5)", "range(10**9)")
BROADCAST = HEALTHY.replace("net(torch.randn(4, 2))", "(net(torch.randn(4, 2)) - torch.randn(4))")


def test_healthy_code_exits_with_0_and_says_what_it_saw(run, capfd):
    assert run(HEALTHY + "raise SystemExit(0)") == (0, [])
    assert "Saw 5 backward passes and 5 optimizer steps" in capfd.readouterr().out


def test_a_finding_exits_with_1_however_the_file_was_saved(run, tmp_path, capfd):
    source = "\ufeff" + (CUT + "# é").replace("\n", "\r\n")
    status, (finding,) = run(source, name="mon entraînement.py")
    assert list(finding) == ["kind", "level", "file", "line", "message", "fix", "lesson"]
    assert (status, finding["kind"], finding["level"], finding["line"]) == (
        1,
        "cut-graph",
        "fault",
        5,
    )
    assert finding["file"] == str(tmp_path / "mon entraînement.py")
    out, err = capfd.readouterr()
    assert f"{finding['file']}:5\n       loss = net(" in out and "02_td_data.ipynb" in out
    plain = subprocess.run([sys.executable, finding["file"]], capture_output=True, text=True)
    assert err == plain.stderr, "the traceback has none of our frames"


@pytest.mark.parametrize(
    ("source", "findings", "reason"),
    [
        (HEALTHY + "1 / 0", [], "the script failed"),
        (HEALTHY + "raise SystemExit(3)", [], "the script failed"),
        ("print('hello')", [], "no backward pass"),
        ("def broken(:", None, "train.py:1: syntax error"),
        (HEALTHY.encode("utf-16"), None, "UTF-8"),
    ],
    ids=["crash", "exit", "no training", "syntax", "utf-16"],
)
def test_it_says_why_it_could_not_judge(run, source, findings, reason, capfd):
    assert run(source) == (2, findings)
    out, err = capfd.readouterr()
    assert reason in err.splitlines()[-1] and "No findings" not in out
    assert ("\nCould not judge: " in out) == (findings is not None) and "--steps" not in out


def test_a_crash_is_found_when_the_script_has_its_own_excepthook(run, capfd):
    hook = "import sys; sys.excepthook = lambda *_: print('my own hook')\n"
    _, (finding,) = run(hook + HEALTHY + "net(torch.ones(3))")
    assert finding["kind"] == "crash" and "my own hook" in capfd.readouterr().out


def test_a_fault_in_a_sibling_module_is_blamed_there(run, tmp_path):
    (tmp_path / "my_losses.py").write_text("def cost(x):\n    return x.data.square()\n")
    source = "from my_losses import cost\n" + HEALTHY.replace(
        "net(torch.randn(4, 2)).square()", "cost(net(torch.ones(2)))"
    )
    _, (finding,) = run(source)
    assert (finding["file"], finding["line"]) == (str(tmp_path / "my_losses.py"), 2)


def test_a_missing_file_gets_one_line(capfd):
    assert main(["diagnose", "missing.py"]) == 2
    assert (
        capfd.readouterr().err
        == "autograd-clinic: cannot read missing.py: No such file or directory\n"
    )


def test_it_stops_after_the_steps(run, capfd):
    assert run(FOREVER, "--steps", "7") == (0, [])
    assert "and 7 optimizer steps" in capfd.readouterr().out


def test_it_stops_a_script_that_never_steps(run, monkeypatch, capfd):
    monkeypatch.setattr(limits, "WARM_UP_SECONDS", 0.2)
    assert run("while True: pass") == (2, [])
    assert "after 0.2 s" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("suffix", "start"),
    {".png": b"\x89PNG", ".svg": b"<?xml", ".pdf": b"%PDF", ".dot": b"digraph"}.items(),
)
def test_a_picture_replaces_only_one_of_its_own(tmp_path, suffix, start):
    path = tmp_path / f"graph{suffix}"
    picture = outputs.render_graph(f'digraph {{ label="{LEGEND}"; a -> b }}', suffix)
    for _ in range(2):
        outputs.write("graph", path, picture)
    assert path.read_bytes().startswith(start)
    path.write_bytes(mine := start + b" my own reward curve")
    with pytest.raises(CommandError, match="something other than a marked graph"):
        outputs.write("graph", path, picture)
    assert path.read_bytes() == mine


@pytest.mark.parametrize(
    "content", ['{"lr": 1}', '{"findings": [1]}', '{"findings": [], "mine": 1}', "[]", "notes"]
)
@pytest.mark.parametrize(("option", "name"), [("--json", "mine.json"), ("--graph", "mine.svg")])
def test_it_never_writes_over_other_content(run, tmp_path, option, name, content, capfd):
    (tmp_path / name).write_text(content)
    assert run("print('ran')", option, name) == (2, None)
    out, err = capfd.readouterr()
    assert (tmp_path / name).read_text() == content and "will not write over" in err and not out


def test_it_replaces_an_old_report_and_not_what_the_script_has_just_written(run, tmp_path):
    (tmp_path / "out.json").write_text('{"findings": []}')  # as the first release wrote it
    assert run("pass") == run("pass") == (2, [])
    assert "could_not_judge" in (tmp_path / "out.json").read_text()
    source = "open('mine.json', 'w').write('[1]')"
    assert run(source, "--json", "mine.json", "--allow-writes", ".")[0] == 2
    assert (tmp_path / "mine.json").read_text() == "[1]"


@pytest.mark.parametrize("option", ["--json", "--graph", "--html"])
def test_it_never_writes_over_source(run, tmp_path, option):
    (tmp_path / "__init__.py").touch()
    for name in ("train.py", "__init__.py"):
        assert run(HEALTHY, option, name) == (2, None)
    assert (tmp_path / "train.py").read_text() == HEALTHY
    assert (tmp_path / "__init__.py").read_text() == ""


@pytest.mark.parametrize("pair", list(itertools.combinations(["--json", "--graph", "--html"], 2)))
def test_one_name_for_two_outputs_is_refused(run, tmp_path, pair, capfd):
    assert run("print('ran')", pair[0], "a.svg", pair[1], str(tmp_path / "a.svg"))[0] == 2
    out, err = capfd.readouterr()
    assert f"{pair[0]} and {pair[1]} both name" in err and not out


def test_escape_codes_in_lines_and_names_stay_text(run, capfd):
    source = BROADCAST.replace(".mean()", ".mean()  # \x1b[31m\x07") + "open('\\x1b[2J', 'w')"
    assert run(source)[0] == 1
    out = capfd.readouterr().out
    assert r"# \x1b[31m\x07" in out and r"files: \x1b[2J." in out and "\x1b" not in out


def test_the_outputs_are_written_when_nobody_reads_the_report(tmp_path):
    (tmp_path / "train.py").write_text(BROADCAST)
    (tmp_path / "graphviz.py").write_text("raise SystemExit('my own module')")
    command = [*DIAGNOSE, "--graph", "graph.png", "train.py"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 1 and (tmp_path / "graph.png").exists()


def test_the_script_runs_under_the_python_that_has_its_packages(
    run, tmp_path_factory, monkeypatch, capfd
):
    """The learner's environment has PyTorch and a package of its own, and nothing of ours."""
    theirs = tmp_path_factory.mktemp("theirs")
    venv.create(theirs, symlinks=os.name != "nt")
    python = theirs / ("Scripts" if os.name == "nt" else "bin") / "python"
    where = [python, "-c", "import site; print(site.getsitepackages()[-1])"]
    packages = Path(subprocess.check_output(where, text=True).strip())
    lacks = ("autograd_clinic", "PIL", "psutil", "graphviz", "gymnasium", "matplotlib", "IPython")
    for entry in (entry for path in site.getsitepackages() for entry in Path(path).iterdir()):
        if not (any(name in entry.name for name in lacks) or (packages / entry.name).exists()):
            (packages / entry.name).symlink_to(entry)
    (packages / "their_maze.py").touch()
    monkeypatch.setenv("PATH", f"{python.parent}{os.pathsep}{os.environ['PATH']}")
    status, (finding,) = run("import their_maze\n" + BROADCAST, "--graph", "graph.png")
    assert (status, finding["kind"]) == (1, "broadcast") and Path("graph.png").exists()
    assert f"runs under {python}" in capfd.readouterr().err
    for options, prefix in (([], sys.prefix), (["--python", str(python)], theirs)):
        run("import sys; print(sys.prefix)\nimport psutil", *options)
        assert capfd.readouterr().out.startswith(f"{prefix}\n")


def test_a_script_runs_as_under_python(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MINE = 'my own sitecustomize'")
    (tmp_path / "helpers.py").write_text("MINE = 'my own helpers'")
    (tmp_path / "train.py").write_text(
        "import atexit, os, pickle, sys, helpers, sitecustomize\n"
        "print(helpers.MINE, sitecustomize.MINE, sys.argv, sys.path, __name__, __file__, input())\n"
        "print('torch' in sys.modules)\n"
        "class Model: pass\n"
        "atexit.register(lambda: print(len(pickle.dumps(Model()))))\n" + HEALTHY
    )
    options = {"cwd": tmp_path, "input": "typed", "capture_output": True, "text": True}
    options["env"] = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    script = ["train.py", "--", "--steps", "x"]
    plain = subprocess.run([sys.executable, *script], **options)
    done = subprocess.run([sys.executable, "-m", "autograd_clinic", "diagnose", *script], **options)
    in_place = re.sub(r"(?<=[' ])[^' ]*clinic-\w+[\\/]files", "", done.stdout)  # it runs in a copy
    assert plain.returncode == done.returncode == 0 and in_place.startswith(plain.stdout)
    assert "--steps comes after train.py, so it goes to the script" in done.stderr


def test_it_runs_a_module_of_a_package(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg" / "util.py").write_text("import sys; print(sys.argv[1:])")
    (tmp_path / "pkg" / "train.py").write_text("from . import util\n" + CUT)
    assert main(["diagnose", "-m", "pkg.train", "--lr", "1"]) == 1
    out = capfd.readouterr().out
    assert "['--lr', '1']" in out and f"{os.path.join('pkg', 'train.py')}:6\n" in out
    assert main(["diagnose", "-m", "pkg/train.py"]) == 2


def test_it_runs_a_notebook_and_leaves_it_unchanged(run, tmp_path, capfd):
    cells = [
        "%matplotlib inline\nimport torch, matplotlib.pyplot as plt\nopen('beside.txt')\nplt.show()",
        "\nclass Net(torch.nn.Linear):\n    def forward(self, x):\n        return super().forward(x).data",
        "net = Net(2, 1)\nnet(torch.ones(2)).sum().backward()",
        "print('never reached')",
    ]
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_markdown_cell("# Mine"), *map(nbformat.v4.new_code_cell, cells)]
    )
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "beside.txt").touch()
    status, (finding,) = run(text := nbformat.writes(notebook), name="work/agent.ipynb")
    path = tmp_path / "work" / "agent.ipynb"
    assert (status, finding["file"], finding["cell"], finding["line"]) == (1, str(path), 3, 4)
    out = capfd.readouterr().out
    assert "cell 3, line 4, in Net.forward()\n       return super()" in out and "never" not in out
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("options", "name", "message"),
    [
        (["--seconds", "0"], "a.py", "above 0"), (["--seconds", "nan"], "a.py", "above 0"),
        (["--steps", "0"], "a.py", "at least 1"), (["--loss", "x"], "a.py", "needs --graph"),
        (["--accept", "brodcast"], "a.py", "one of broadcast, crash"), ([], "a.ipynb", "not a notebook"),
        (["--python", "no-python"], "a.py", "not a Python 3"), (["--allow-writes", "no"], "a.py", "no folder no"),
    ],
)  # fmt: skip
def test_bad_usage_is_named(run, options, name, message, capfd):
    assert run("pass", *options, name=name) == (2, None)
    assert message in capfd.readouterr().err


def test_an_accepted_finding_does_not_fail_the_run(run, tmp_path, capfd):
    assert run(BROADCAST, "--accept", "train.py:5", "--graph", "graph.png", "--loss", "loss") == (
        0,
        [],
    )
    assert "Accepted: broadcast at" in capfd.readouterr().out and (tmp_path / "graph.png").exists()
    assert json.loads((tmp_path / "out.json").read_text())["accepted"][0]["line"] == 5


def test_the_default_time_starts_at_the_first_step(run, monkeypatch, capfd):
    monkeypatch.setattr(limits, "DEFAULT_SECONDS", 0.5)
    assert run("import time; time.sleep(2)\n" + FOREVER + "    time.sleep(0.05)") == (0, [])
    assert "0.5 s after its first step" in capfd.readouterr().out


def test_a_run_that_is_cut_before_its_first_step_is_not_judged(run, capfd):
    source = "import time\n" + FOREVER.replace("optimizer.step()", "time.sleep(0.1)").replace(
        "optimizer.zero_grad()", ""
    )
    assert run(source.replace("optimizer = ", "# "), "--seconds", "2") == (2, [])
    assert "before the first optimizer step" in capfd.readouterr().out


def test_a_terminal_shows_progress(tmp_path):
    (tmp_path / "train.py").write_text("import time; time.sleep(60)")
    ours, theirs = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "autograd_clinic", "diagnose", "--seconds", "2.5", "train.py"]
    subprocess.run(command, cwd=tmp_path, stdout=theirs, stderr=theirs)
    shown = os.read(ours, 4096).decode()
    assert (
        "waiting for the first optimizer step" in shown
        and shown.lower().count("could not judge") == 1
    )
