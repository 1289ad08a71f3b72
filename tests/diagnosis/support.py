import textwrap
import warnings

from autograd_clinic import Report
from autograd_clinic.commands.script import run_script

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


def diagnose_file(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        outcome = run_script(compile(path.read_bytes(), str(path), "exec"), [str(path)], 200, None)
    return Report(outcome.recording), outcome


def diagnose_source(tmp_path, source):
    """Run `source` after the prelude. Also returns the lines that are marked `# cause`."""
    text = PRELUDE + textwrap.dedent(source)
    path = tmp_path / "train.py"
    path.write_text(text, encoding="utf-8")
    causes = [n for n, line in enumerate(text.splitlines(), 1) if line.endswith("# cause")]
    return *diagnose_file(path), causes


def split_forms(text):
    """From `## name` headings to the source under each."""
    sections = (section.split("\n", 1) for section in text.split("\n## ")[1:])
    return dict(sections)
