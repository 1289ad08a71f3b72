"""An ordinary error gets the failing line's operands, and the line that made the odd one."""

import pytest

from autograd_clinic import watch
from tests.diagnosis.support import PRELUDE, listed, marked, split_forms

FORMS = split_forms("""
## float64
obs = torch.tensor(np.zeros((3, 4)))  # 1. crash fault 20
scaled = obs * 2
actor(scaled)
## an index that is a float
s, a, r, _ = data()
a = a.float()  # 1. crash fault 20
q_net(s).gather(1, a[:, None])
## a pair for an observation
def act(x): return actor(torch.from_numpy(x))
state = np.zeros(4), {}  # 1. crash fault 26
act(state)
## two devices
x = torch.ones(2, 4)  # 1. crash fault 21
weights = torch.ones(2, 4, device="meta")
x * weights
## shapes
x = torch.ones(2, 5)
actor(x)  # 1. crash fault 06
## too many values
def step(): return 1, 2, 3, 4, 5
obs, reward, done, info = step()  # 1. crash fault 26
""")


def crashed(source, tmp_path):
    path = tmp_path / "train.py"
    path.write_text(PRELUDE + source)
    with pytest.raises((RuntimeError, TypeError, ValueError)), watch() as report:
        exec(compile(path.read_text(), str(path), "exec"), {})
    return report


@pytest.mark.parametrize("name", FORMS)
def test_the_causing_line_is_named(name, tmp_path):
    report = crashed(FORMS[name], tmp_path)
    assert listed(report) == marked(FORMS[name]), report


def test_each_operand_has_its_shape_dtype_device_and_line(tmp_path):
    (finding,) = crashed(FORMS["shapes"], tmp_path).findings
    name, description, line = finding.rows[1]
    assert (name, description) == ("x", "tensor [2, 5], float32, cpu")
    assert line.endswith(f"train.py:{finding.line - 1}")


def test_an_error_that_the_author_raises_is_no_finding(tmp_path):
    report = crashed("raise ValueError('choose a task')", tmp_path)
    assert not report.findings and not report.judged
