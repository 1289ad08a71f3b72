"""`autograd-clinic diagnose`."""

import json
import subprocess
import sys

import pytest

from autograd_clinic.cli import main
from autograd_clinic.commands import diagnose
from tests.diagnosis.support import CUT, HEALTHY


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, *options, name="train.py"):
        (tmp_path / name).write_bytes(source.encode() if isinstance(source, str) else source)
        status = main(["diagnose", "--json", "out.json", *options, name])
        path = tmp_path / "out.json"
        return status, json.loads(path.read_text())["findings"] if path.exists() else None

    return run


def test_healthy_code_exits_with_0_and_says_what_it_saw(run, capsys):
    assert run(HEALTHY + "raise SystemExit(0)") == (0, [])
    assert "Saw 5 backward passes and 5 optimizer steps" in capsys.readouterr().out


@pytest.mark.parametrize(
    "source",
    [CUT, CUT.replace("\n", "\r\n"), "\ufeff" + CUT, (CUT + "# é").encode("utf-8")],
    ids=["plain", "crlf", "bom", "accent"],
)
def test_a_finding_exits_with_1(run, source, tmp_path):
    status, (finding,) = run(source, name="mon entraînement.py")
    assert list(finding) == ["kind", "level", "file", "line", "message", "fix", "lesson"]
    assert (status, finding["kind"], finding["level"], finding["line"]) == (
        1,
        "cut-graph",
        "fault",
        5,
    )
    assert finding["file"] == str(tmp_path / "mon entraînement.py")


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
def test_it_says_why_it_could_not_judge(run, source, findings, reason, capsys):
    assert run(source) == (2, findings)
    assert reason in capsys.readouterr().err.splitlines()[-1]


def test_a_fault_in_a_sibling_module_is_blamed_there(run, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "my_losses", raising=False)
    (tmp_path / "my_losses.py").write_text("def cost(x):\n    return x.data.square()\n")
    source = "from my_losses import cost\n" + HEALTHY.replace(
        "net(torch.randn(4, 2)).square()", "cost(net(torch.ones(2)))"
    )
    _, (finding,) = run(source)
    assert (finding["file"], finding["line"]) == (str(tmp_path / "my_losses.py"), 2)


def test_a_missing_file_gets_one_line(capsys):
    assert main(["diagnose", "missing.py"]) == 2
    assert (
        capsys.readouterr().err
        == "autograd-clinic: cannot read missing.py: No such file or directory\n"
    )


def test_it_stops_after_the_steps(run, capsys):
    assert run(HEALTHY.replace("range(5)", "range(10**9)"), "--steps", "7") == (0, [])
    assert "and 7 optimizer steps" in capsys.readouterr().out


def test_it_stops_a_script_that_never_steps(run, monkeypatch, capsys):
    monkeypatch.setattr(diagnose, "DEFAULT_SECONDS", 0.2)
    assert run("while True: pass") == (2, [])
    assert "after 0.2 s" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("dot", b"digraph")]
)
def test_it_draws_the_graph(run, tmp_path, suffix, start):
    run(CUT, "--graph", f"graph.{suffix}")
    assert (tmp_path / f"graph.{suffix}").read_bytes().startswith(start)


def test_it_never_writes_over_the_script(run, tmp_path):
    assert run(HEALTHY, "--json", "train.py")[0] == 2
    assert (tmp_path / "train.py").read_text() == HEALTHY


def test_a_script_runs_as_under_python(tmp_path):
    (tmp_path / "helpers.py").write_text("def make():\n    return 'my own helpers'\n")
    (tmp_path / "train.py").write_text(
        "import argparse, helpers\n"
        "parser = argparse.ArgumentParser()\n"
        "parser.add_argument('--steps')\n"
        "print(helpers.make(), parser.parse_args().steps, __name__)\n" + HEALTHY
    )
    command = [
        sys.executable,
        "-m",
        "autograd_clinic",
        "diagnose",
        tmp_path / "train.py",
        "--steps",
        "x",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.startswith("my own helpers x __main__\n")
