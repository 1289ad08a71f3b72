"""The CUDA path, for `make test-gpu`. What matters most comes first, since time may run out."""

import itertools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from maintenance import ROOT, select

from autograd_clinic import watch
from autograd_clinic.course.loader import load_lesson
from helpers import training
from helpers.envs import CartPole
from helpers.models import MLP
from helpers.training.runs import run_seed, unvalidated, weights_by_part
from tests.course.support import assert_reproduces, each_entry, each_lesson, each_notebook

pytestmark = pytest.mark.gpu
cuda_only = pytest.mark.skipif("config.option.gpu_device == 'cpu'", reason="only for CUDA")


@pytest.fixture(scope="module")
def results(request):
    return request.config.pluginmanager.get_plugin("gpu-results")


@pytest.fixture(scope="module")
def device(request):
    return request.config.option.gpu_device


@pytest.fixture(autouse=True)
def on_the_device_and_in_time(monkeypatch, device, results):
    results.seconds_left()
    monkeypatch.setenv("CLINIC_DEVICE", device)


def lesson_number(number):
    return load_lesson(select([number])[0])


@cuda_only
def test_a_cuda_graph_plays_as_eager_code_does(device):
    actor = MLP(4, 2).to(device)
    envs = CartPole(8, device), CartPole(8, device)
    with watch():  # which must not disturb the capture
        replay = training.collector(envs[0], training.greedy(actor), 40, cuda_graph=True)
    for _ in range(3):
        ours, eager = replay(), training.collect(envs[1], training.greedy(actor), 40)
        assert all(map(torch.equal, vars(ours).values(), vars(eager).values()))
        actor.layers[0].weight.data.neg_()


@pytest.mark.parametrize("size", [64, 256, 1024, 4096, 16384])
def test_speed(size, results, device):
    with unvalidated():
        speeds = {way: row[size] for way, row in lesson_number("09").speeds([size]).items()}
    results.add(f"steps_per_s with {size} environments", **speeds)
    assert list(speeds) == (["CPU"] if device == "cpu" else ["CPU", "GPU", "GPU, CUDA graph"])


@cuda_only
def test_an_agent_learns_through_a_cuda_graph():
    lesson = lesson_number("09")
    run = run_seed(lambda s: lesson.train(lesson.update, s, cuda_graph=True), lesson.score, 0)
    assert lesson.GOAL.is_met(run.score)


@each_entry
def test_the_bug_reproduces_and_is_diagnosed(entry, device):
    """The notebooks reproduce their bugs on the CPU. This moves each reproduction to the GPU."""
    assert_reproduces(entry, device)


@cuda_only
def test_a_real_move_freezes_the_temperature(device):
    lesson = lesson_number("12")
    agent, batch = lesson.tiny_case()
    with watch() as report:
        agent.log_alpha = torch.zeros((), requires_grad=True)
        agent.alpha_optimizer = torch.optim.Adam([agent.log_alpha], lr=0.02)
        agent.log_alpha = agent.log_alpha.to(device)
        for _ in range(3):
            lesson.tune_temperature(agent, batch.map(lambda tensor: tensor.to(device)))
    assert agent.log_alpha == 0 and report.findings[0].kind == "not-optimized"


@cuda_only
@each_lesson
def test_training_never_waits_for_the_host(path):
    training_run = load_lesson(path).trainers["fixed"](0)
    next(training_run)  # setting up copies from the host
    torch.cuda.set_sync_debug_mode("error")
    try:
        with unvalidated():  # as `run_seed` has it
            assert len(list(itertools.islice(training_run, 3))) == 3
    finally:
        torch.cuda.set_sync_debug_mode("default")


@each_lesson
def test_one_seed_trains_on_the_device(path, results, device, monkeypatch):
    for name in dict.fromkeys(["cpu", device]):
        monkeypatch.setenv("CLINIC_DEVICE", name)
        lesson = load_lesson(path)
        next(lesson.trainers["fixed"](0))  # the first optimizer imports much of PyTorch
        start = time.perf_counter()
        run = run_seed(lesson.trainers["fixed"], lesson.score, 0, lambda _: results.seconds_left())
        seconds = time.perf_counter() - start
        results.add(path.stem, **{f"{name}_seed_s": seconds, f"{name}_score": run.score})
        weights = itertools.chain(*weights_by_part(run.agent).values())
        assert {weight.device.type for weight in weights} == {torch.device(name).type}


@pytest.fixture(scope="module")
def notebook_runs(request, results, device):
    """Side by side, since one notebook keeps a core busy and leaves most of a GPU idle."""

    def run(path):
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "--nbval", path],
            cwd=ROOT,
            env={**os.environ, "CLINIC_DEVICE": device},
            capture_output=True,
            text=True,
            timeout=results.seconds_left(),
        )
        return done, time.perf_counter() - start

    chosen = [i for i in request.session.items if "notebook_runs" in getattr(i, "fixturenames", ())]
    at_once = min(8, os.cpu_count(), len(chosen))
    results.add("notebooks", at_once=at_once)
    pool = ThreadPoolExecutor(at_once)
    yield {path: pool.submit(run, path) for path in (i.callspec.params["path"] for i in chosen)}
    pool.shutdown(cancel_futures=True)


@each_notebook
def test_the_notebook_passes(path, notebook_runs, results):
    try:
        done, seconds = notebook_runs[path].result()
    except subprocess.TimeoutExpired:
        pytest.skip("out of time")
    assert done.returncode == 0, done.stdout[-4000:]
    results.add(path.stem, notebook_s=seconds)
