import json
from pathlib import Path

import pytest
import torch

from autograd_clinic.diagnosis.rules.findings import Problem
from tests.diagnosis.support import declared_in_rules, diagnose_file, listed

CASES_FOLDER = Path(__file__).parents[1] / "cases"
CASES = sorted(path.parent for path in CASES_FOLDER.glob("*/case.json"))
FURTHER = sorted(path.parent for path in CASES_FOLDER.glob("further/*/case.json"))
# The one that needs TRL is among the tests of the frameworks.
OPEN = sorted(
    p.parent for p in CASES_FOLDER.glob("open/*/case.json") if "findings" in p.read_text()
)


def each_of(scripts, further=(), *, steps):
    """`steps` steps in every run of the tests, and the command's own 200 in `make test-further`."""
    short = [pytest.param(path, steps, id=path.stem) for path in scripts]
    whole = [
        pytest.param(path, 200, id=f"{path.stem}-200", marks=pytest.mark.further)
        for path in (*scripts, *further)
    ]
    return pytest.mark.parametrize(("case", "steps"), short + whole)


def assert_judged(report):
    """Or it says that it could not follow the steps, and which line would show them."""
    assert report.judged or "autograd_clinic.note_step(" in str(report).split("\n\n")[0], report


def label_of(case):
    return json.loads((case / "case.json").read_text())


GRAPH_KINDS = {one.kind for module, _, one in declared_in_rules(Problem) if "numbers" not in module}
GRAPH_CASES = [
    case
    for case in CASES
    for _, words in label_of(case)["findings"][:1]
    if words.split()[0] in GRAPH_KINDS
]


def test_the_manual_has_the_score():
    """The test below holds each label's findings to what the diagnosis really gives."""
    manual = (CASES_FOLDER.parents[1] / "docs" / "measurements.md").read_text("utf-8")
    for cases in (CASES, FURTHER, OPEN):
        labels = list(map(label_of, cases))
        hits = sum(line in one["cause_lines"] for one in labels for line, _ in one["findings"][:1])
        assert f"{hits} of {len(cases)}" in manual


def autocast_caches_casts_without_a_graph():
    layer = torch.nn.Linear(1, 1)
    with torch.autocast("cpu"):
        with torch.no_grad():
            layer(torch.ones(1))
        return not layer(torch.ones(1)).requires_grad


@each_of(CASES, FURTHER + OPEN, steps=50)
def test_the_findings_are_the_labelled_ones(case, steps):
    if case.name == "autocast_around_loop" and autocast_caches_casts_without_a_graph():
        pytest.skip("in this PyTorch the script has another fault: its layers get no gradient")
    report = diagnose_file(case / "bug.py", steps)
    assert listed(report) == [tuple(finding) for finding in label_of(case)["findings"]], report
    if report._recording.passes or report.findings:
        assert report.graph().png.startswith(b"\x89PNG")
    else:  # a script that never updates must not get an all-clear
        assert not report.judged and "no backward pass ran" in str(report)


# A script with a fault in the numbers plays long rollouts, so its twin waits for the full run.
@each_of(
    GRAPH_CASES, [case for case in (*CASES, *FURTHER, *OPEN) if case not in GRAPH_CASES], steps=10
)
def test_fixed_twin_has_no_finding(case, steps):
    report = diagnose_file(case / "fixed.py", steps)
    assert report.findings == [], report
    assert_judged(report)


@each_of(sorted(CASES_FOLDER.glob("correct/*.py")), steps=5)
def test_a_correct_script_has_no_finding(case, steps):
    report = diagnose_file(case, steps)
    assert report.findings == [], report
    if case.stem != "evaluation_only_builds_optimizer":  # it trains nothing
        assert_judged(report)
