"""`%%diagnose`, and findings in a notebook."""

import tempfile

import pytest
import torch
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from autograd_clinic.commands import magic

SET_UP = """\
import time, torch
class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) - x[:, 0]
net = Net(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
def update():
    optimizer.zero_grad()
    net(torch.randn(4, 2)).square().mean().backward()
    optimizer.step()
"""


@pytest.fixture
def cell(tmp_path, monkeypatch):
    """Run a cell. Gives what it showed as text, and what it raised."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"hist_file": ":memory:"}}))
    shell.run_line_magic("load_ext", "autograd_clinic")

    def run(source):
        with capture_output() as output:
            result = shell.run_cell(source, store_history=True)
        shown = [output.stdout, *(item.data["text/plain"] for item in output.outputs)]
        return " ".join("\n".join(shown).split()), result.error_in_exec

    run(SET_UP)
    yield run
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


def test_a_finding_names_the_cell_and_the_class_and_quotes_the_line(cell):
    shown, error = cell("%%diagnose\nupdate()")
    assert "cell [1], line 4, in Net.forward() return super().forward(x) - x[:, 0]" in shown
    assert "Called from cell [1], line 9, in update()" in shown and "Marked graph." in shown
    assert error is None


def test_an_error_goes_through_and_variables_stay(cell):
    shown, error = cell("%%diagnose\nloss = net.weight.detach().sum()\nloss.backward()")
    assert "cell [2], line 2" in shown and isinstance(error, RuntimeError)
    assert cell("loss")[1] is None


def test_a_cut_in_an_earlier_cell_is_not_called_clean(cell):
    cell("with torch.no_grad(): value = net(torch.ones(1, 2))")
    shown, _ = cell("%%diagnose\nvalue.sum().backward()")
    assert "Could not judge: the loss at cell [3] line 2 has no graph" in shown


def test_a_set_up_fault_names_the_earlier_cell_once(cell):
    cell(
        "online, head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)\nlagged = online.to('cpu')\nadam = torch.optim.Adam(online.parameters())"
    )
    shown, _ = cell(
        "%%diagnose\nlagged.load_state_dict(online.state_dict())\nfor _ in range(3):\n"
        "    adam.zero_grad(); head(online(torch.ones(2))).backward(); adam.step()\n"
        "    lagged.load_state_dict(online.state_dict())"
    )
    assert (
        "1. target-network (fault) cell [2], line 2 lagged = online" in shown
        and shown.count("Lesson:") == 2
    )
    assert (
        "2. not-optimized (suspicion) cell [2], line 3 adam = " in shown
        and "ModuleList" not in shown
    )


@pytest.mark.parametrize(
    "loop",
    ["while True: update()", "while True:\n        try: update()\n        except: pass"],
    ids=["plain", "bare except"],
)
def test_steps_stop_the_cell_and_keep_a_copy_of_what_it_overwrote(cell, tmp_path, loop):
    (tmp_path / "model.pt").write_text("step 999")
    shown, error = cell(
        f"%%diagnose --steps 3\ntry:\n    {loop}\nfinally:\n    torch.save(1, 'model.pt')"
    )
    assert (
        error is None
        and "Stopped the cell after 3 optimizer steps" in shown
        and "broadcast" in shown
    )
    assert torch.load(tmp_path / "model.pt") == 1 and "overwrote or deleted model.pt" in shown
    assert [path.read_text() for path in tmp_path.glob("clinic-backup-*/*")] == ["step 999"]


def test_what_a_stopped_cell_wrote_stays_and_later_cells_use_its_open_files(cell, tmp_path):
    (tmp_path / "runs").mkdir()
    for name in ("log", "notes", "gone", "runs/best"):
        (tmp_path / name).write_text("old ")
    cell(
        "%%diagnose --steps 2\nimport os, shutil\nlog = open('log', 'a', buffering=1)\n"
        "with open('notes', 'w') as file: file.write('new')\n"
        "os.remove('gone'); shutil.rmtree('runs')\nwhile True: log.write('short '); update()"
    )
    cell("log.write('later'); log.close()")
    assert (tmp_path / "log").read_text() == "old short short later"
    assert (tmp_path / "notes").read_text() == "new" and not (tmp_path / "runs").exists()
    (backups,) = tmp_path.glob("clinic-backup-*")
    assert {(backups / name).read_text() for name in ("notes", "gone", "runs/best")} == {"old "}


@pytest.mark.parametrize("work", ["update()", "time.sleep(0.01)"])
def test_seconds_stop_the_cell(cell, work, monkeypatch):
    monkeypatch.setattr(magic, "GRACE_SECONDS", 0.2)
    shown, error = cell(f"%%diagnose --seconds 0.3\nwhile True: {work}")
    assert error is None and "Stopped the cell after 0.3 s" in shown


def test_a_long_cell_shows_what_it_has_so_far_and_runs_on(cell, monkeypatch):
    monkeypatch.setattr(magic, "FIRST_PROGRESS_SECONDS", 0.05)
    shown, error = cell("%%diagnose\nfor i in range(250): update(); time.sleep(0.001)")
    assert "Interrupt the kernel to stop it and get the report. So far: 1. broadcast" in shown
    assert error is None and "Saw 250 backward passes" in shown


def test_an_interrupt_gives_the_report(cell):
    shown, error = cell("%%diagnose\nupdate()\nraise KeyboardInterrupt")
    assert isinstance(error, KeyboardInterrupt) and "1. broadcast" in shown
    assert len(error._render_traceback_()) == 1


def test_the_cells_last_expression_is_its_result(cell):
    shown, error = cell("%%diagnose\nupdate()\n6 * 7")
    assert error is None and "1. broadcast" in shown and "]: 42" in shown


def test_it_takes_accept_and_names_a_bad_option(cell):
    assert (
        "No findings except the accepted ones" in cell("%%diagnose --accept broadcast\nupdate()")[0]
    )
    for options in ("--steps x", "--steps 0", "--json out.json"):
        assert isinstance(cell(f"%%diagnose {options}\nupdate()")[1], UsageError)


@pytest.mark.parametrize(
    "source",
    [
        "%%diagnose\n%%time\nnet.weight.detach().sum().backward()",
        "%%time\nwith __import__('autograd_clinic').watch() as report:\n    net.weight.detach().sum().backward()",
    ],
)
def test_a_timed_cell_keeps_its_lines(cell, source):
    shown = (
        cell(source)[0] if "%%diagnose" in source else (cell(source), cell("print(report)"))[1][0]
    )
    assert "cell [2], line 3 net.weight.detach().sum().backward()" in shown
