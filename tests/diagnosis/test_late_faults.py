"""A default `watch` finds a fault that begins late in a run."""

import linecache
import textwrap

import pytest
import torch

from autograd_clinic import watch
from tests.diagnosis.support import PRELUDE, errors_of_faults, listed, marked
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
    "a broadcast on the same line": """
        opt = Adam(critic.parameters())
        for i in range(80):
            returns = torch.randn((16,) if i >= 50 else (16, 1))
            descend(opt, (critic(data()[0]) - returns).square().mean())  # 1. broadcast suspicion 06
    """,
    "a graph that is used again": """
        opt = Adam(critic.parameters())
        for i in range(60):
            if i != 50:
                v = critic(data()[0])  # 1. stale-graph fault 09
            descend(opt, v.square().mean())
    """,
    "a new layer": """
        opt = Adam(critic.parameters())  # 1. not-optimized suspicion 12
        for i in range(90):
            if i == 70:
                critic[2] = nn.Linear(16, 1)
            descend(opt, critic(data()[0]).square().mean())
    """,
    "no more steps": """
        opt = Adam(critic.parameters())
        for i in range(90):
            opt.zero_grad()
            critic(data()[0]).square().mean().backward()  # 1. not-optimized suspicion 12
            if i < 70:
                opt.step()
    """,
    "no more backward passes": """
        opt = Adam(critic.parameters())
        for i in range(90):
            opt.zero_grad()
            if i < 70:
                critic(data()[0]).square().mean().backward()
            opt.step()  # 1. no-backward suspicion 00
    """,
    "no fault: one network rests, and then gradients only explain the other": """
        one, two = Adam(critic.parameters()), Adam(actor.parameters())
        for i in range(60):
            descend(one, critic(data()[0]).square().mean())
            two.zero_grad()
            if i < 30:
                actor(data()[0]).square().mean().backward()
            two.step()
        for i in range(20):
            critic.zero_grad()
            critic(torch.randn(4, requires_grad=True)).backward()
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


def watched(path):
    linecache.checkcache(str(path))
    with errors_of_faults(), torch.enable_grad(), watch() as report:
        exec(compile(path.read_bytes(), str(path), "exec"), {"__name__": "__main__"})
    return report


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LATE)
def test_a_fault_that_begins_late_is_found(name, tmp_path):
    (tmp_path / "train.py").write_text(PRELUDE + textwrap.dedent(LATE[name]))
    report = watched(tmp_path / "train.py")
    assert listed(report) == marked(LATE[name]), report
    assert "ModuleList" not in str(report), "a new layer is registered, and needs a new optimizer"


def test_a_long_run_is_counted_whole_and_left_unchanged():
    plain, before = train(100, ("dropout", "attention")), hooks()
    with watch() as report:
        result = train(100, ("dropout", "attention"))
    assert all(map(torch.equal, plain, result)) and hooks() == before
    assert "Saw 100 backward passes and 100 optimizer steps" in str(report)
    assert report.findings == []
