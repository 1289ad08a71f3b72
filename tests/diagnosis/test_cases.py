import json
from pathlib import Path

import pytest

from tests.diagnosis.support import diagnose_file, listed

CASES = sorted(path.parent for path in (Path(__file__).parents[1] / "cases").glob("*/case.json"))
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def test_all_cases_are_found():
    assert len(CASES) == 17


@each_case
def test_the_findings_are_the_labelled_ones(case):
    label = json.loads((case / "case.json").read_text())
    report, _ = diagnose_file(case / "bug.py")
    assert listed(report) == [tuple(finding) for finding in label["findings"]], report
    assert report.findings[0].line in label["cause_lines"]
    assert report.graph().png.startswith(b"\x89PNG")


@each_case
def test_fixed_twin_has_no_finding(case):
    report, outcome = diagnose_file(case / "fixed.py")
    assert report.findings == [], report
    assert not outcome.crashed
