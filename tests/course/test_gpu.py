"""The CUDA path. `make test-gpu` runs these, and writes their timings."""

import itertools
import subprocess
import sys
import time

import pytest
import torch
from maintenance import ROOT, save, select

from autograd_clinic import watch
from autograd_clinic.course.loader import load_lesson
from helpers import training
from helpers.envs import CartPole
from helpers.models import MLP
from helpers.training.runs import run_seed, unvalidated, weights_by_part
from tests.course.support import assert_reproduces, each_entry, each_lesson, each_notebook

pytestmark = pytest.mark.gpu


TIMINGS = {}


@pytest.fixture
def timings(request):
    """Saved after each test, so that a run which is cut short keeps what it measured."""
    yield TIMINGS
    save(TIMINGS, request.config.getoption("--timings"))


@pytest.fixture(autouse=True)
def on_cuda(monkeypatch):
    monkeypatch.setenv("CLINIC_DEVICE", "cuda")


@each_notebook
def test_the_notebook_passes(path, timings):
    start = time.perf_counter()
    command = [sys.executable, "-m", "pytest", "--nbval", path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    timings.setdefault(path.stem, {})["notebook_s"] = round(time.perf_counter() - start, 1)


@each_lesson
def test_training_stays_on_the_gpu(path, timings):
    lesson = load_lesson(path)
    training_run = lesson.trainers["fixed"](0)
    agent = next(training_run).agent  # setting up copies from the host
    torch.cuda.set_sync_debug_mode("error")
    try:
        with unvalidated():  # as `run_seed` has it
            list(itertools.islice(training_run, 3))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(w.is_cuda for part in weights_by_part(agent).values() for w in part)
    for device in ("cuda", "cpu"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CLINIC_DEVICE", device)
            lesson = load_lesson(path)
        start = time.perf_counter()
        run = run_seed(lesson.trainers["fixed"], lesson.score, 0)
        row = {f"{device}_seed_s": time.perf_counter() - start, f"{device}_score": run.score}
        timings.setdefault(path.stem, {}).update({k: round(v, 2) for k, v in row.items()})


@each_entry
def test_the_bug_reproduces_and_is_diagnosed(entry):
    """The notebooks reproduce their bugs on the CPU. This moves each reproduction to the GPU."""
    assert_reproduces(entry, "cuda")


def test_a_real_move_freezes_the_temperature():
    lesson = load_lesson(select(["12"])[0])
    agent, batch = lesson.tiny_case()
    with watch() as report:
        agent.log_alpha = torch.zeros((), requires_grad=True)
        agent.alpha_optimizer = torch.optim.Adam([agent.log_alpha], lr=0.02)
        agent.log_alpha = agent.log_alpha.to("cuda")
        for _ in range(3):
            lesson.tune_temperature(agent, batch.map(torch.Tensor.cuda))
    assert agent.log_alpha == 0 and report.findings[0].kind == "not-optimized"


def test_a_cuda_graph_plays_as_eager_code_does():
    actor = MLP(4, 2).cuda()
    envs = CartPole(8, "cuda"), CartPole(8, "cuda")
    with watch():  # which must not disturb the capture
        replay = training.collector(envs[0], training.greedy(actor), 40, cuda_graph=True)
    for _ in range(3):
        ours, eager = replay(), training.collect(envs[1], training.greedy(actor), 40)
        assert all(map(torch.equal, vars(ours).values(), vars(eager).values()))
        actor.layers[0].weight.data.neg_()


def test_scale_it_up(timings):
    lesson = load_lesson(select(["09"])[0])
    with unvalidated():
        timings["steps_per_s"] = speeds = lesson.speeds((64, 256, 1024, 4096, 16384))
    assert speeds["GPU"][4096] > speeds["GPU"][64]
    run = run_seed(lambda s: lesson.train(lesson.update, s, cuda_graph=True), lesson.score, 0)
    assert lesson.GOAL.is_met(run.score)
