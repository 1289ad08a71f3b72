import json
from pathlib import Path

import pytest

from tests.diagnosis.support import diagnose_file, listed

CASES_FOLDER = Path(__file__).parents[1] / "cases"
CASES = sorted(path.parent for path in CASES_FOLDER.glob("*/case.json"))
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def test_all_cases_are_found():
    assert len(CASES) == 35


@each_case
def test_the_findings_are_the_labelled_ones(case):
    label = json.loads((case / "case.json").read_text())
    report = diagnose_file(case / "bug.py")
    assert listed(report) == [tuple(finding) for finding in label["findings"]], report
    assert report.findings[0].line in label["cause_lines"]
    assert report.graph().png.startswith(b"\x89PNG")


@each_case
def test_fixed_twin_has_no_finding(case):
    report = diagnose_file(case / "fixed.py")
    assert report.findings == [], report
    assert report.judged


@pytest.mark.parametrize(
    "path", sorted(CASES_FOLDER.glob("correct/*.py")), ids=lambda path: path.stem
)
def test_a_correct_script_has_no_finding(path):
    report = diagnose_file(path)
    assert report.findings == [] and report.judged, report
