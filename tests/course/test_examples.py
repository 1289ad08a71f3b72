"""The scripts in `examples/`, their repairs, and the command that trains both."""

import ast
import difflib
import sys

import companions
import pytest
from companions import EXAMPLES, repaired_copy

from autograd_clinic.course.catalogue import LESSONS
from tests.course.support import each_entry
from tests.diagnosis.support import diagnose_file

# Optimizer steps. 30 reach into PPO's second rollout, which takes too long for every push.
FEW_STEPS, STEPS = 3, 30
LIBRARIES = {"gymnasium", "numpy", "peft", "torch", "transformers", *sys.stdlib_module_names}


short_and_long = pytest.mark.parametrize(
    "steps", [FEW_STEPS, pytest.param(STEPS, marks=pytest.mark.further)]
)


@pytest.fixture
def script(entry, monkeypatch):
    path = EXAMPLES / f"{entry.name}.py"
    monkeypatch.setattr(sys, "argv", [str(path)])
    return path


def lines_of(path):
    return path.read_text("utf-8").splitlines()


def changes(script, folder):
    """The numbers of the script's lines that its repair removes, and how many lines it adds."""
    matcher = difflib.SequenceMatcher(a=lines_of(script), b=lines_of(repaired_copy(script, folder)))
    edits = [edit for edit in matcher.get_opcodes() if edit[0] != "equal"]
    removed = [index + 1 for _, start, end, _, _ in edits for index in range(start, end)]
    return removed, sum(end - start for *_, start, end in edits)


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_every_lesson_has_a_script_a_fix_and_a_goal():
    names = [entry.name for entry in LESSONS]
    assert sorted(path.stem for path in EXAMPLES.glob("*.py")) == names
    assert sorted(path.stem for path in EXAMPLES.glob("fixes/*.diff")) == names
    assert all(entry.script_goal for entry in LESSONS)


@each_entry
def test_a_script_is_short_and_uses_nothing_of_ours_but_a_task(script):
    assert len(lines_of(script)) <= 90
    others = {name for name in imported_by(script) if name.split(".")[0] not in LIBRARIES}
    assert others <= {"helpers.envs"}


@each_entry
def test_the_repair_applies_and_changes_a_few_lines(script, tmp_path):
    removed, added = changes(script, tmp_path)
    assert 1 <= len(removed) + added <= 6


@pytest.mark.parametrize("entry", [e for e in LESSONS if e.finding], ids=lambda e: e.number)
@short_and_long
def test_the_one_finding_names_the_line_and_the_lesson(entry, script, steps, tmp_path):
    report = diagnose_file(script, steps)
    if not report.findings:  # the fault has not had its turn yet
        report = diagnose_file(script, STEPS)
    assert [finding.lesson for finding in report.findings] == [entry.name], report
    if entry.script_cause:
        causes = [[line.strip() for line in lines_of(script)].index(entry.script_cause) + 1]
    else:
        causes, _ = changes(script, tmp_path)
    assert report.findings[0].line in causes, report


@each_entry
@short_and_long
def test_the_repaired_script_trains_and_has_no_finding(script, steps, tmp_path):
    report = diagnose_file(repaired_copy(script, tmp_path), steps)
    assert report.findings == [] and report.judged, report
    assert report._recording.step_count >= min(steps, 20), "it crashed"  # script 22 has only 20


# Where a finding's advice, followed word for word, is another repair than the one in `fixes`.
FOLLOWED = {
    "02": {".data.numpy()": "", "torch.tensor(q[action], requires_grad=True)": "q[action]"},
    "03": {"    target = reward": "    with torch.no_grad():\n        target = reward"},
    "06": {"(target - q)": "(target - q.squeeze(-1))"},
    "09": {"(obs)).log_prob(action)\n    with": "(obs)).log_prob(action).detach()\n    with"},
    "10": {"            advantage = (gae": "            if len(rows) < 2: continue\n            advantage = (gae"},
    "12": {"replay = []": "optimizer = torch.optim.Adam(online.parameters(), lr=2e-3)\nreplay = []"},
}  # fmt: skip


@pytest.mark.further
@pytest.mark.parametrize(
    "entry", [e for e in LESSONS if e.number in FOLLOWED], ids=lambda e: e.number
)
def test_following_the_advice_repairs_the_script(entry, script, tmp_path):
    source = script.read_text("utf-8")
    for old, new in FOLLOWED[entry.number].items():
        assert source.count(old) == 1
        source = source.replace(old, new)
    (tmp_path / "train.py").write_text(source, "utf-8")
    report = diagnose_file(tmp_path / "train.py", 60)
    assert report.findings == [] and report._recording.step_count == 60, report


@pytest.mark.parametrize(
    ("repair", "status", "row"),
    [
        ("score = 500", 0, "| 2 of 2 | 500, 500 |"),
        ("score = 500 if seed == 1000 else 20", 1, "| 1 of 2 | 500, 20 |"),
        ("score = 1 / 0", 1, "| 0 of 2 | crash, crash |"),
    ],
    ids=["learns", "misses once", "crashes"],
)
def test_the_command_fails_unless_every_repaired_run_reaches_the_goal(
    repair, status, row, tmp_path, monkeypatch, capsys
):
    name = f"{LESSONS[0].name}.py"
    source = 'import sys\nseed = int(sys.argv[1])\n{}\nprint("greedy return:", score)\n'
    broken, repaired = (source.format(line).splitlines(True) for line in ("score = 9", repair))
    (tmp_path / name).write_text("".join(broken))
    (tmp_path / "fixes").mkdir()
    diff = difflib.unified_diff(broken, repaired, f"a/{name}", f"b/{name}")
    (tmp_path / "fixes" / name).with_suffix(".diff").write_text("".join(diff))
    monkeypatch.setattr(companions, "EXAMPLES", tmp_path)
    monkeypatch.setattr(sys, "argv", ["companions.py", "01", "--seeds", "2"])
    assert companions.main() == status
    *_, broken_row, repaired_row = capsys.readouterr().out.splitlines()
    assert "| 0 of 2 | 9, 9 |" in broken_row and row in repaired_row
