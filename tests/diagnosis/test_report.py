"""Every sentence of the report is true, and so is every path in its picture."""

import linecache
import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
import torch
from torch import nn

from autograd_clinic import Report, watch
from autograd_clinic.diagnosis.drawing.boxes import fold_into_boxes
from autograd_clinic.diagnosis.drawing.picture import run_dot
from autograd_clinic.diagnosis.drawing.render import to_dot
from autograd_clinic.diagnosis.facts.walks import ancestors, graph_of, walk
from autograd_clinic.diagnosis.report import links
from tests.diagnosis import test_correct_code, test_faulty_forms
from tests.diagnosis.support import diagnose_file, diagnose_source, listed, marked
from tests.diagnosis.test_cases import CASES_FOLDER, GRAPH_CASES

SECOND_ORDER = {
    "gradient penalty": test_correct_code.FORMS["gradient penalty"],
    "MAML": """
opt = both(critic)
for _ in range(4):
    weights = dict(critic.named_parameters())
    for inner in range(2):
        loss = torch.func.functional_call(critic, weights, torch.randn(8, 4)).square().mean()
        slopes = torch.autograd.grad(loss, list(weights.values()), create_graph=True)
        weights = {name: w - 0.1 * slope for (name, w), slope in zip(weights.items(), slopes)}
    descend(opt, torch.func.functional_call(critic, weights, torch.randn(8, 4)).square().mean())
""",
}


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("name", SECOND_ORDER)
def test_no_finding_when_backward_runs_on_another_thread(name, fused, tmp_path, monkeypatch):
    """As it does on CUDA, where new nodes are numbered by that thread's own counter."""
    engine = torch.autograd._engine_run_backward
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(
            torch.autograd,
            "_engine_run_backward",
            lambda *a, **k: pool.submit(engine, *a, **k).result(),
        )
        report = diagnose_source(
            tmp_path, SECOND_ORDER[name].replace("both(critic)", f"both(critic, fused={fused})")
        )
    assert report.findings == [] and report.judged


def test_a_subclass_of_an_optimizer_steps_once():
    assert "4 optimizer steps" in str(
        diagnose_file(CASES_FOLDER / "correct" / "optimizer_subclass.py")
    )


@pytest.mark.parametrize(
    "source",
    [
        "then = critic(s2) if i >= 70 else critic(s2).detach()\n    y = r[:, None] + 0.9 * then  # 1. missing-stop-gradient suspicion 03",
        "then = critic(s2).detach()\n    y = (r if i == 90 else r[:, None]) + 0.9 * then  # 1. broadcast suspicion 06",
    ],
    ids=["attached", "broadcast"],
)  # fmt: skip
def test_a_graph_of_a_new_shape_is_judged_whenever_it_appears(source, tmp_path):
    source = f"opt = both(critic)\nfor i in range(120):\n    s, a, r, s2 = data()\n    {source}\n    descend(opt, F.mse_loss(critic(s), y))"
    report = diagnose_source(tmp_path, source)
    assert listed(report) == marked(source) and re.search(
        r"Saw 120 .* Judged 1\d updates", str(report)
    )


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("critic(torch.ones(4))", "no backward pass ran"),
        (
            "descend(both(critic), critic(torch.ones(4)))\nraise ValueError('invalid values')",
            "raised ValueError",
        ),
        (
            "try: critic(torch.ones(4)).backward(torch.ones(9))\nexcept RuntimeError: pass",
            "backward pass at",
        ),
        (
            "import subprocess, sys; subprocess.run([sys.executable, '-c', 'sum(range(10**7))'])",
            "started others",
        ),
    ],
)
def test_a_run_that_was_not_judged_says_why_in_its_first_line(source, reason, tmp_path):
    report = diagnose_source(tmp_path, source)
    first = str(report).splitlines()[0]
    assert first.startswith("Could not judge: ") and reason in first and not report.judged
    assert "No findings" not in str(report) + report._repr_html_()


def test_a_target_that_changes_no_update_says_so_and_comes_last(tmp_path):
    source = """
    target, opt = copy.deepcopy(critic), both(critic)
    for _ in range(3):
        s, a, r, s2 = data()
        y = r[:, None] + 0.9 * target(s2)  # 2. missing-stop-gradient suspicion 03
        F.mse_loss(critic(s), y).backward()  # 1. grad-buffer fault 00
        opt.step()
    """
    report = diagnose_source(tmp_path, source)
    assert listed(report) == marked(source) and "changes no update" in report.findings[1].message


@pytest.mark.parametrize(
    "set_up",
    [
        "self.online = net\n        self.target = net  # 1. target-network fault 08",
        "self.online = self.target = mlp(4, 1)  # 1. target-network fault 08",
        "self.online = net\n        self.target = self.online.to('cpu').eval()  # 1. target-network fault 08",
    ],
)
def test_an_alias_is_named_once_where_it_is_made(set_up, tmp_path, monkeypatch):
    earlier_cell, name = ["a.online = a.target = other\n"], "<ipython-input-1-abcdef123456>"
    monkeypatch.setitem(linecache.cache, name, (0, None, earlier_cell, name))
    source = f"""
class Agent:
    def __init__(self, net):
        {set_up}
        self.target.load_state_dict(self.online.state_dict())
        self.opt = Adam(self.online.parameters())
    def update(self):
        descend(self.opt, self.online(torch.randn(8, 4)).square().mean())
        for slow, fast in zip(self.target.parameters(), self.online.parameters()): slow.data.lerp_(fast.data, 0.1)
agent = Agent(mlp(4, 1))
for _ in range(3): agent.update()
"""
    assert listed(diagnose_source(tmp_path, source)) == marked(source)


def test_a_line_in_a_library_is_reported_at_the_users_call(tmp_path, monkeypatch):
    (library := tmp_path / "site-packages").mkdir()
    (library / "their_losses.py").write_text("def cost(x):\n    return x.data.sum()\n")
    monkeypatch.syspath_prepend(library)
    source = "from their_losses import cost\ncost(critic(torch.ones(4))).backward()  # 1. cut-graph fault 02"
    report = diagnose_source(tmp_path, source)
    assert listed(report) == marked(source)
    assert (
        f"In the library: {library / 'their_losses.py'}:2, in cost()\n       return x.data"
        in str(report)
    )


TWO_FAULTS = """
descend(both(critic), F.mse_loss(critic(torch.randn(8, 4)), torch.randn(8))){comment}
descend(both(actor), actor(torch.randn(8, 4)).softmax(0)[:, 0].log().sum())
"""


@pytest.mark.parametrize(
    ("accept", "comment", "left"),
    [
        ([], "", ["softmax", "broadcast"]), (["broadcast"], "", ["softmax"]), ("softmax", "", ["broadcast"]),
        (["train.py:20"], "", ["softmax"]), (["./train.py:20", "train.py:21"], "", []),
        (["ain.py:20", "train.py:2"], "", ["softmax", "broadcast"]),
        ([], "  # clinic: accept", ["softmax"]), ([], "  #clinic:accept broadcast (on purpose)", ["softmax"]),
        ([], "  # clinic: accept softmax", ["softmax", "broadcast"]),
    ],
)  # fmt: skip
def test_a_finding_can_be_accepted_by_kind_or_by_line(accept, comment, left, tmp_path):
    report = Report(
        diagnose_source(tmp_path, TWO_FAULTS.format(comment=comment))._recording, accept
    )
    assert [finding.kind for finding in report.findings] == left
    assert str(report).count("Accepted: ") == 2 - len(left)


def test_a_mistyped_kind_is_refused_before_anything_runs():
    with pytest.raises(ValueError, match="'brodcast' is neither"), watch(accept=["brodcast"]):
        pytest.fail("the block ran")


def test_the_link_leads_to_a_copy_of_the_lesson(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(links, "PUBLISHED", "https://github.com/--owner--/course")
    assert "`autograd-clinic lessons .` writes it" in links.lesson_link("02_td_data")
    monkeypatch.setattr(links, "PUBLISHED", "https://example.org/course")
    assert links.lesson_link("02_td_data") == "https://example.org/course/02_td_data.ipynb"
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks/02_td_data.ipynb").touch()
    assert links.lesson_link("02_td_data") == "notebooks/02_td_data.ipynb"
    (tmp_path / "02_td_data.ipynb").touch()
    assert links.lesson_link("02_td_data") == "02_td_data.ipynb"


def texts(report, loss=None):
    svg = ElementTree.fromstring(run_dot(to_dot(report._diagram(loss)), "svg"))
    return [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_the_loss_to_draw_can_be_chosen():
    report = diagnose_file(CASES_FOLDER / "twin_left_out_of_optimizer" / "fixed.py")
    assert "reaches actor, left, right" in report.graph().description
    for loss in ("both", 14, "16"):
        assert "reaches left, right" in report.graph(loss).description
    assert any(text.startswith("both (") for text in texts(report))
    with pytest.raises(ValueError, match=r"no loss 'critic' .* both \(.*objective \("):
        report.graph("critic")


def assert_every_path_exists(report):
    for backward in {backward.key: backward for backward in report._recording.passes}.values():
        diagram = fold_into_boxes(backward, [])
        for solid_only, behind in ((False, ancestors), (True, graph_of)):
            edges = [edge for edge, flows in diagram.edges.items() if flows or not solid_only]
            for box in diagram.boxes:
                real = set(behind(*box.values))
                for other in walk(
                    [box], lambda end, edges=edges: [a for a, b in edges if b is end]
                ):
                    assert real.intersection(other.values), (
                        f"{other.site} does not lead to {box.site}"
                    )


@pytest.mark.parametrize("case", GRAPH_CASES, ids=lambda case: case.name)
def test_the_picture_of_a_case_draws_no_path_that_does_not_exist(case):
    assert_every_path_exists(diagnose_file(case / "bug.py", steps=4))


def test_the_picture_of_a_form_draws_no_path_that_does_not_exist(tmp_path):
    for source in (*test_correct_code.FORMS.values(), *test_faulty_forms.FORMS.values()):
        assert_every_path_exists(diagnose_source(tmp_path, source))


def test_two_networks_on_one_line_stay_apart(tmp_path):
    source = """
    s = torch.randn(8, 4)
    logits, value = actor(s).tanh(), critic(s).tanh()
    first = logits.square().mean()
    second = value.square().mean()
    (first + second).backward()
    """
    diagram = diagnose_source(tmp_path, source)._diagram()
    (first,) = (box for box in diagram.boxes if box.site.source.startswith("first"))
    behind = walk([first], lambda end: [a for a, b in diagram.edges if b is end])
    assert [box.network.name for box in behind if box.network] == ["actor"]


def test_layers_in_a_loop_keep_their_own_names():
    layers, x = [nn.Linear(2, 2) for _ in range(3)], torch.ones(2)
    with watch() as report:
        for layer in layers:
            x = layer(x)
        x.sum().backward()
    assert "reaches layers[0], layers[1], layers[2]." in report.graph().description


def test_no_word_is_cut_and_each_network_has_its_cut(tmp_path):
    name = "a_very_long_name_for_the_network_that_estimates_the_value_of_each_state"
    source = f"{name} = critic\nopt = both(actor, critic)\nwith torch.no_grad():\n    p = actor(torch.ones(4))\n    v = {name}(torch.ones(4))\ndescend(opt, p.sum() + v.sum())"
    shown = texts(diagnose_source(tmp_path, source))
    assert shown.count("CUT by no_grad") == 2
    assert set(re.findall(r"a_very\w+", " ".join(shown))) == {name}


def test_a_reentrant_checkpoints_inner_pass_may_run_on_another_thread(monkeypatch):
    """On CUDA the outer pass runs there, so the inner `backward()` is called from that thread."""
    script = CASES_FOLDER / "further" / "bottleneck_adapters_rloo" / "bug.py"
    here = diagnose_file(script)
    engine = torch.autograd._engine_run_backward

    def on_a_new_thread(*args, **kwargs):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(engine, *args, **kwargs).result()

    monkeypatch.setattr(torch.autograd, "_engine_run_backward", on_a_new_thread)
    assert listed(diagnose_file(script)) == listed(here) != []
