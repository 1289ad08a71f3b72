"""A long `watch` skims the updates that repeat, and still finds what begins late."""

import linecache
import textwrap
from contextlib import suppress

import pytest
import torch

from autograd_clinic import watch
from tests.diagnosis.support import PRELUDE, listed, marked
from tests.diagnosis.test_cases import CASES_FOLDER
from tests.diagnosis.test_watching import hooks, train

LATE = {
    "a cut": """
        opt = Adam(critic.parameters())
        for i in range(60):
            v = critic(data()[0])
            if i == 50:
                v = v.detach()  # 1. cut-graph fault 02
            descend(opt, v.square().mean())
    """,
    "no_grad round the same lines": """
        opt = Adam(critic.parameters())
        def loss(): return critic(data()[0]).square().mean()
        for i in range(60):
            if i < 50:
                descend(opt, loss())
                continue
            with torch.no_grad():  # 1. cut-graph fault 01
                late = loss()
            descend(opt, late)
    """,
    "a NaN from the same lines": """
        opt = Adam(critic.parameters())
        for i in range(60):
            s, a, r, s2 = data(1 if i == 50 else 16)
            spread = r.std()  # 1. non-finite fault 10
            descend(opt, (critic(s)[:, 0] * r / spread).mean())
    """,
    "a second loss": """
        opt = Adam(critic.parameters())
        for i in range(60):
            s, a, r, s2 = data()
            loss = critic(s).square().mean()
            if i >= 50:
                loss = loss + (critic(s) - r).square().mean()  # 1. broadcast suspicion 06
            descend(opt, loss)
    """,
}


def watched(path, **options):
    linecache.checkcache(str(path))
    with suppress(RuntimeError), torch.enable_grad(), watch(**options) as report:
        exec(compile(path.read_bytes(), str(path), "exec"), {"__name__": "__main__"})
    return report


def watched_source(tmp_path, source, **options):
    (tmp_path / "train.py").write_text(PRELUDE + textwrap.dedent(source))
    return watched(tmp_path / "train.py", **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LATE)
def test_a_fault_that_begins_while_it_skims_is_found(name, tmp_path):
    report = watched_source(tmp_path, LATE[name])
    assert report._recording.skimmed_passes > 20
    assert listed(report) == marked(LATE[name]), report


def test_a_failure_that_it_only_skimmed_says_how_to_get_the_cause(tmp_path):
    source = """
        opt = Adam(critic.parameters())
        for i in range(60):
            if i != 50:
                v = critic(data()[0])
            descend(opt, v.square().mean())
    """
    report = watched_source(tmp_path, source)
    assert not report.judged and "`watch(skim=False)`" in str(report)
    assert watched_source(tmp_path, source, skim=False).findings[0].kind == "stale-graph"


def test_a_long_run_is_counted_whole_and_left_unchanged():
    plain, before = train(100, ("dropout", "attention")), hooks()
    with watch() as report:
        result = train(100, ("dropout", "attention"))
    assert all(map(torch.equal, plain, result)) and hooks() == before
    assert "Saw 100 backward passes and 100 optimizer steps" in str(report)
    assert report._recording.skimmed_passes > 80 and report.findings == []


@pytest.mark.parametrize(
    "name",
    ["time_limit_as_terminal", "returns_leak", "sampler_gets_base_weights",
     *(pytest.param(slow, marks=pytest.mark.further) for slow in ("dueling_no_terminal_mask", "explorer_is_a_copy"))],
)  # fmt: skip
def test_a_skimmed_case_and_its_twin_are_told_apart(name):
    case = CASES_FOLDER / name
    assert watched(case / "bug.py").findings
    twin = watched(case / "fixed.py")
    assert twin.findings == [] and twin.judged and twin._recording.skimmed_passes
