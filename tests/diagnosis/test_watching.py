"""Watching changes nothing, keeps nothing, and says what it could not see."""

import cProfile
import gc
import pstats
import random
import subprocess
import sys
import threading
import warnings
import weakref
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.modules import module as module_hooks
from torch.optim import optimizer as optimizer_hooks
from torch.utils.flop_counter import FlopCounterMode

from autograd_clinic import watch
from autograd_clinic.diagnosis import rules
from autograd_clinic.diagnosis.drawing.picture import run_dot
from autograd_clinic.diagnosis.drawing.render import to_dot
from autograd_clinic.diagnosis.facts import torch_internals
from autograd_clinic.diagnosis.facts.graph import Value
from autograd_clinic.diagnosis.recorder import tracker

LAYERS = {
    "linear": lambda: nn.Linear(4, 4),
    "dropout": lambda: nn.Dropout(0.3),
    "norm": lambda: nn.BatchNorm1d(4),
    "relu": lambda: nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True)),
    "attention": lambda: nn.TransformerEncoderLayer(4, 2, 8),
}
OPTIMIZERS = [torch.optim.SGD, torch.optim.Adam, lambda p: torch.optim.AdamW(p, fused=True)]


def train(steps=3, layers=("linear",), make_optimizer=torch.optim.Adam, seed=0):
    torch.manual_seed(seed), random.seed(seed), np.random.seed(seed)
    net = nn.Sequential(*(LAYERS[name]() for name in layers), nn.Linear(4, 2))
    optimizer = make_optimizer(net.parameters())
    for _ in range(steps):
        policy = torch.distributions.Categorical(logits=net(torch.randn(6, 4)))
        loss = (policy.log_prob(policy.sample()) * torch.tensor(np.random.rand(6))).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return [
        *net.state_dict().values(),
        torch.get_rng_state(),
        torch.tensor([random.random(), np.random.rand()]),
    ]


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(list(LAYERS)), max_size=3),
    st.sampled_from(OPTIMIZERS),
    st.integers(0, 99),
)
def test_weights_and_random_state_are_bit_identical(layers, make_optimizer, seed):
    plain = train(3, layers, make_optimizer, seed)
    with watch():
        watched = train(3, layers, make_optimizer, seed)
    assert all(map(torch.equal, plain, watched))


def hooks():
    tables = [
        t
        for m in (module_hooks, optimizer_hooks)
        for n, t in vars(m).items()
        if n.startswith("_global") and t
    ]
    owners = (
        torch.optim.Optimizer,
        torch.inference_mode,
        torch_internals.VARIABLE_METACLASS,
        nn.MultiheadAttention,
        torch.autograd,
        torch.utils,
    )
    return (
        [dict(t) for t in tables],
        [dict(vars(o)) for o in owners],
        torch._C._len_torch_function_stack(),
        gc.get_threshold(),
    )


@pytest.mark.parametrize("error", [ValueError("mine"), KeyboardInterrupt(), SystemExit(3)])
def test_an_exception_passes_unchanged_and_every_hook_is_gone(error, capsys):
    train()  # the first optimizer makes torch patch itself
    before = hooks()
    with pytest.raises(type(error)) as caught, watch():
        train()
        raise error
    assert caught.value is error and hooks() == before
    assert ("Saw 3 backward passes" in capsys.readouterr().err) != isinstance(error, SystemExit)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_an_interrupt_at_any_moment_arrives_and_leaves_no_hook(no_collector):
    """A collection would run other libraries' callbacks, which swallow an interrupt."""

    def is_interrupted(moment):
        def count(frame, event, _):
            nonlocal moment
            moment -= event in ("call", "c_return")  # where Python looks for signals
            if moment == 0:
                raise KeyboardInterrupt

        try:
            with watch():
                sys.setprofile(count)
                nn.functional.relu(torch.ones(2, requires_grad=True))  # both tensors die here
                sys.setprofile(None)
        except KeyboardInterrupt:
            return True
        assert moment > 0, "the interrupt was swallowed"
        return False

    train()
    before, moment = hooks(), 1
    while is_interrupted(moment):
        assert hooks() == before
        moment += 1
    assert moment > 50


def test_no_graph_is_kept_alive(no_collector):
    def update(weight):
        data = torch.randn(3)
        (weight * data).sum().backward(retain_graph=True)
        return weakref.ref(data)  # the graph saves it

    with watch():
        assert update(torch.ones(3, requires_grad=True))() is None


@pytest.mark.further
def test_memory_is_flat_at_ten_times_the_steps():
    def values_held(steps):
        with watch():
            train(steps)
            gc.collect()
            return sum(type(thing) is Value for thing in gc.get_objects())

    most = 1.1 * values_held(300)  # by then it has all the numbers that it copies
    assert values_held(3000) <= most


def test_a_recording_prints_in_no_time():
    with watch() as report:
        x = torch.ones(1, requires_grad=True)
        for _ in range(18):  # each level doubles the number of paths
            x = x + x
        x.backward()
    assert len(repr(report._recording.passes)) < 1000


def test_a_long_rollout_is_judged_and_drawn_in_linear_time():
    def calls_to_judge(steps):
        actor, obs, log_probs = nn.Linear(2, 2), torch.ones(2), []
        with watch() as report:
            for _ in range(steps):
                policy = torch.distributions.Normal(actor(obs).tanh(), 1.0)
                obs = policy.sample()
                log_probs.append(policy.log_prob(obs).sum())
            (torch.stack(log_probs) * torch.rand(steps)).sum().backward()
        with cProfile.Profile() as profile:  # a count of calls, unlike a time, has no noise
            assert report.findings == [] and to_dot(report._diagram())
        return pstats.Stats(profile).total_calls

    assert calls_to_judge(400) < 4.4 * calls_to_judge(100)


def test_the_rules_run_once_a_report(monkeypatch):
    runs = []
    monkeypatch.setattr(rules, "RULES", [lambda run: runs.append(run) or ()])
    with watch() as report:
        train()
    assert report.findings == [] and str(report) and report._repr_html_() and report.graph()
    assert len(runs) == 1


def test_a_rule_that_fails_hides_neither_the_users_error_nor_other_findings(monkeypatch, capsys):
    def broken_rule(run):
        raise KeyError

    monkeypatch.setattr(rules, "RULES", [broken_rule, *rules.RULES])
    with pytest.raises(RuntimeError, match="does not require grad"), watch():
        nn.Linear(2, 1)(torch.ones(2)).detach().backward()
    printed = capsys.readouterr().err
    assert "1. cut-graph" in printed and "broken_rule (KeyError)" in printed


def test_the_users_frames_are_left_alone():
    def defines_a_name_by_exec():
        exec("k = 5")
        train()
        return sys._getframe().f_locals.get("k")

    def holds_its_locals():
        early = 1
        snapshot = locals()
        late = train()
        return snapshot["early"], sorted(snapshot)

    plain = defines_a_name_by_exec(), holds_its_locals()
    with watch():
        assert (defines_a_name_by_exec(), holds_its_locals()) == plain


def test_it_says_what_it_could_not_see():
    compiled = torch.compile(nn.Linear(2, 1), backend="aot_eager")
    with watch() as report:
        compiled(torch.ones(2)).sum().backward()
        thread = threading.Thread(target=nn.Linear(2, 1), args=[torch.ones(2)])
        thread.start()
        thread.join()
    assert "torch.compile" in str(report) and "other threads" in str(report)


def test_names_stay_text():
    name = "<b>&\\N]]>"
    nets = {name: nn.Linear(2, 1)}
    with watch() as report, pytest.raises(RuntimeError):
        nets[name](torch.ones(2)).detach().sum().backward()
    assert "<b>&" in str(report) and "&lt;b&gt;&amp;" in report._repr_html_()
    svg = ElementTree.fromstring(run_dot(to_dot(report._diagram()), "svg"))
    assert repr(name) in "".join(svg.itertext())


DEEP = """
import torch, autograd_clinic
cell, weight = torch.nn.RNNCell(1, 1), torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([weight, *cell.parameters()], lr=0.1)
with autograd_clinic.watch() as report:
    state = cell(weight)
    for _ in range(60_000):
        state = state / 1.0
    state.backward(retain_graph=True)
    optimizer.step()
    try:
        (2 * state).backward()
    except RuntimeError:
        pass
    del state
print(report.findings[0].kind, report.findings[0].line)
"""


def test_a_deep_graph_is_judged_and_freed():
    done = subprocess.run([sys.executable, "-c", DEEP], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "overwritten 10\n"), done.stderr


def swapped():
    first, second = torch.ones(2), torch.zeros(2)
    torch.utils.swap_tensors(first, second)
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        return nn.Linear(2, 2).double()(first.double())
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)


def counted_flops():
    with FlopCounterMode(display=False) as counter:
        nn.Linear(2, 2)(torch.ones(3, 2)).log().sum().backward()
    return torch.tensor(counter.get_total_flops())


def exported():
    net, batch = nn.Sequential(nn.Linear(2, 2), nn.Softplus()), {0: torch.export.Dim("batch")}
    return torch.export.export(net, (torch.ones(3, 2),), dynamic_shapes=[batch]).module()(
        torch.ones(5, 2)
    )


PROGRAMS = {
    "export": exported,
    "script": lambda: torch.jit.script(nn.TransformerEncoderLayer(4, 2, 8).eval())(
        torch.ones(3, 4)
    ),
    "trace": lambda: torch.jit.trace(nn.Sequential(nn.Linear(2, 2), nn.Softplus()), torch.ones(2))(
        torch.zeros(2)
    ),
    "make_fx": lambda: torch.tensor(
        len(make_fx(lambda x: x.exp().sum())(torch.ones(2)).graph.nodes)
    ),
    "symbolic trace": lambda: torch.fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2)))(
        torch.ones(2)
    ),
    "vmap": lambda: torch.vmap(torch.func.grad(lambda x: x.exp().sum()))(torch.ones(2, 3)),
    "swap": swapped,
    "flops": counted_flops,
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", PROGRAMS)
def test_watching_breaks_no_program(name):
    if name in ("script", "trace") and not hasattr(torch.jit, name):
        pytest.skip("this PyTorch has no TorchScript")
    if name == "trace":
        warnings.simplefilter("error", torch.jit.TracerWarning)
    torch.manual_seed(0)
    with watch():  # first, because TorchScript would remember a class that it has compiled
        watched = PROGRAMS[name]()
    torch.manual_seed(0)
    assert torch.equal(watched, PROGRAMS[name]())


def test_a_model_as_the_argument_is_explained():
    for mistake in (nn.Linear(1, 1), nn.Sequential(nn.Linear(1, 1))):
        with pytest.raises(TypeError, match="it sees every network"), watch(mistake):
            pass


def test_a_picture_is_not_saved_over_another_kind_of_file(tmp_path):
    with watch() as report:
        train(1)
    picture = report.graph()
    for name, content in {"mine.py": "x = 1", "__init__.py": "", "notes": "mine"}.items():
        (tmp_path / name).write_text(content)
        with pytest.raises(ValueError, match="Will not write a picture over"):
            picture.save(tmp_path / name)
        assert (tmp_path / name).read_text() == content
    for _ in range(2):
        picture.save(tmp_path / "graph.png")
    assert (tmp_path / "graph.png").read_bytes() == picture.png


def test_warnings_keep_their_lines():
    def warned():
        with warnings.catch_warnings(record=True, action="default") as caught:
            for _ in range(2):
                nn.functional.softmax(torch.ones(2, 2))
                nn.functional.softmax(torch.ones(3, 3))
                nn.MSELoss()(torch.ones(2, 1), torch.ones(2))
                torch.ones(1).std()
                (torch.ones(1, requires_grad=True) * 2).grad  # noqa: B018
                torch.autograd.Variable(torch.ones(1), volatile=True)
        return [(warning.filename, warning.lineno) for warning in caught]

    plain = warned()
    with watch():
        assert warned() == plain and len(plain) == 6


def test_past_a_size_limit_it_says_so_at_once(monkeypatch, capsys):
    monkeypatch.setattr(tracker, "MAX_VALUES", 200)
    with watch() as report:
        cell, state = nn.RNNCell(1, 1), torch.ones(1)
        with torch.no_grad():  # a warm-up, of which nothing that matters is lost
            for _ in range(300):
                state = cell(state, state)
        assert not capsys.readouterr().err
        x = torch.ones(1, requires_grad=True)
        for _ in range(300):
            x = x + 1
        assert "Over 200 linked operations" in capsys.readouterr().err
        x.backward()
    assert str(report).startswith("Could not judge") and "left out" in str(report)


def test_a_soft_update_is_recorded_in_linear_time():
    def calls(layers):
        nets = [nn.Sequential(*(nn.Linear(1, 1) for _ in range(layers))) for _ in range(2)]
        with watch(), cProfile.Profile() as profile:
            nets[0](torch.ones(1)).backward(), nets[1](torch.ones(1))
            nets[0].zero_grad(set_to_none=False)
            for slow, fast in zip(nets[1].parameters(), nets[0].parameters()):
                slow.data.lerp_(fast.data, 0.1)
        return pstats.Stats(profile).total_calls

    assert calls(120) < 4.4 * calls(30)


@pytest.mark.parametrize(
    "backward",
    [
        lambda loss, net: torch.autograd.backward(loss),
        lambda loss, net: torch.autograd.backward([loss], [torch.ones(())]),
        lambda loss, net: torch.autograd.backward(tensors=loss, inputs=list(net.parameters())),
    ],
)
def test_autograd_backward_is_one_pass(backward):
    net = nn.Linear(2, 1)
    with watch() as report:
        backward(net(torch.ones(2)).sum(), net)
    assert "Saw 1 backward pass " in str(report) and report.judged
    assert net.weight.grad.tolist() == [[1, 1]]


def test_a_wrapper_is_asked_for_nothing_that_it_lacks():
    asked = []

    class LikeGymnasium029(gymnasium.Wrapper):
        def __getattr__(self, name):
            asked.append(name)  # and there, the user gets a warning
            raise AttributeError(name)

    with watch() as report:
        env = LikeGymnasium029(gymnasium.make("CartPole-v1"))
        env.reset(seed=0), env.step(0)
    assert report._recording.numbers.env_steps
    assert not [name for name in asked if not name.startswith("_")]
