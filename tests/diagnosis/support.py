import importlib
import linecache
import pkgutil
import re
import sys
import textwrap
import warnings
from contextlib import contextmanager, suppress

import torch

from autograd_clinic import Report
from autograd_clinic.diagnosis import rules
from autograd_clinic.diagnosis.recorder import Recorder

HEALTHY = """\
import torch
net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _ in range(5):
    loss = net(torch.randn(4, 2)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
CUT = HEALTHY.replace(".square()", ".detach().square()")
PRELUDE = """\
import copy, random
from collections import deque
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.distributions import Categorical, Normal
from torch.optim import SGD, Adam
torch.manual_seed(0); random.seed(0); np.random.seed(0)
def mlp(i, o): return nn.Sequential(nn.Linear(i, 16), nn.Tanh(), nn.Linear(16, o))
actor, critic, q_net, pi, qf = mlp(4, 3), mlp(4, 1), mlp(4, 3), mlp(4, 2), mlp(6, 1)
def data(n=16): return torch.randn(n, 4), torch.randint(3, (n,)), torch.randn(n), torch.randn(n, 4)
def descend(opt, loss):
    opt.zero_grad()
    loss.backward()
    opt.step()
def both(*nets, **options): return Adam([p for net in nets for p in net.parameters()], **options)
"""


ERRORS_OF_FAULTS = (
    "does not require grad",
    "modified by an inplace operation",
    "a second time",
    "only for scalar outputs",
    "invalid values",
    "Inference tensors",
    "Mismatch in shape",
    "expected np.ndarray",
)


def declared_in_rules(sort):
    """Every `Problem` or `Advice` that a rule's file declares, as (module, name, object)."""
    for found in pkgutil.walk_packages(rules.__path__, f"{rules.__name__}."):
        for name, thing in vars(importlib.import_module(found.name)).items():
            if isinstance(thing, sort):
                yield found.name, name, thing


class Enough(BaseException):
    pass


@contextmanager
def errors_of_faults():
    """A planted fault may make PyTorch raise. Any other error means that the script is broken."""
    try:
        yield
    except (RuntimeError, TypeError, ValueError) as error:
        if not any(fragment in str(error) for fragment in ERRORS_OF_FAULTS):
            raise


@contextmanager
def _modules_beside(path):
    sys.path.insert(0, str(path.parent))
    try:
        yield
    finally:
        sys.path.remove(str(path.parent))
        for name in {"gym", "game"} & {other.stem for other in path.parent.glob("*.py")}:
            sys.modules.pop(name, None)


def diagnose_file(path, steps=200):
    """Run a script in this process, which is much quicker than the command."""

    def stop_when_enough():
        if recorder.recording.step_count >= steps:
            raise Enough

    recorder, code = Recorder(stop_when_enough), compile(path.read_bytes(), str(path), "exec")
    linecache.checkcache(str(path))
    quiet = warnings.catch_warnings(action="ignore")
    stopping, modules = suppress(Enough), _modules_beside(path)
    with quiet, modules, torch.enable_grad(), stopping, errors_of_faults(), recorder.running():
        exec(code, {"__name__": "__main__"})
    report = Report(recorder.recording)
    assert_saw_everything(report)
    return report


def assert_saw_everything(report):
    unlisted = report._recording.unlisted
    assert not unlisted, f"Add {unlisted} to the table in facts/operations.py."
    assert not report._recording.numbers.unread
    assert "Could not see" not in str(report) and "checks failed" not in str(report)


def diagnose_source(tmp_path, source):
    """Run `source` after the prelude."""
    path = tmp_path / "train.py"
    path.write_text(PRELUDE + textwrap.dedent(source), encoding="utf-8")
    return diagnose_file(path)


def listed(report):
    """Each finding as its line, and words such as "cut-graph fault 02 > not-optimized"."""
    return [
        (
            f.line,
            " > ".join([f"{f.kind} {f.level} {f.lesson[:2]}", *(c.kind for c in f.consequences)]),
        )
        for f in report.findings
    ]


def marked(source):
    """What `listed` should give, from comments such as `# 1. cut-graph fault 02`."""
    marks = [
        (int(rank), number, words.strip())
        for number, line in enumerate((PRELUDE + textwrap.dedent(source)).splitlines(), 1)
        for rank, words in re.findall(r"# (\d)\. ([^#]+)", line)
    ]
    return [mark[1:] for mark in sorted(marks)]


def split_forms(text):
    """From `## name` headings to the source under each."""
    sections = [section.split("\n", 1) for section in text.split("\n## ")[1:]]
    assert len(dict(sections)) == len(sections), "two forms have one name"
    return dict(sections)
