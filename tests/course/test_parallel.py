"""Runs that are shared out among workers give what they give one after another."""

import os
import signal
import threading
import time
import warnings

import psutil
import pytest
import torch
from maintenance import select

from autograd_clinic import watch
from autograd_clinic.course.display import live
from autograd_clinic.course.loader import load_lesson
from autograd_clinic.course.parallel import schedule
from autograd_clinic.course.parallel.parcel import Job, Parcel, Unfaithful, train_in_worker
from helpers import display, training
from helpers.envs import CartPole

# The kernel holds its first run back until a worker has taken one, however slowly that starts.
NOTEBOOK = """
import os, time, warnings, torch
from pathlib import Path
from helpers.envs import CartPole
from helpers.training import Snapshot

def gain():
    return 1.0

def each_run():
    pass

class Agent(torch.nn.Linear):
    def gain(self):
        return gain()

def trainer(seed):
    agent = Agent(1, 1)
    agent.pid = os.getpid()
    measures = {"draw": lambda: torch.rand(()), "limit": lambda: CartPole.time_limit}
    yield Snapshot(agent, 0, 2, measures)
    if agent.pid != KERNEL:
        Path(SIGNAL).write_text(str(agent.pid))
    deadline = time.monotonic() + 60
    while not Path(SIGNAL).exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    each_run()
    yield Snapshot(agent, 1, 2, measures)

def score(agent):
    return agent.gain()
"""


class Notebook:
    def __init__(self, folder):
        self.signal = folder / "taken"
        self.names = {"__name__": "__main__", "KERNEL": os.getpid(), "SIGNAL": str(self.signal)}
        self.cell(NOTEBOOK)

    def cell(self, source):
        exec(source, self.names)

    def train(self):
        self.signal.unlink(missing_ok=True)
        return display.train_all({"a": self.names["trainer"]}, self.names["score"])["a"]


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINIC_WORKERS", "2")
    monkeypatch.setattr(live, "display", lambda *_, **__: None)
    return Notebook(tmp_path)


def in_the_kernel(runs):
    return [run.agent.pid == os.getpid() for run in runs]


def test_a_worker_gives_the_same_runs_and_leaves_the_kernels_random_numbers(notebook, monkeypatch):
    state = torch.get_rng_state()
    shared = notebook.train()
    assert in_the_kernel(shared)[::2] == [True, False]
    monkeypatch.setenv("CLINIC_WORKERS", "1")
    alone = display.train_all({"a": notebook.names["trainer"]}, notebook.names["score"])["a"]
    assert all(in_the_kernel(alone))
    assert [(run.seed, run.curves) for run in shared] == [(run.seed, run.curves) for run in alone]
    assert torch.equal(state, torch.get_rng_state())


def test_edited_cells_are_what_trains_and_what_the_agents_use_afterwards(notebook):
    notebook.train()
    notebook.cell("def gain(): return 2.0")
    runs = notebook.train()
    assert not all(in_the_kernel(runs)) and [run.score for run in runs] == [2.0] * 3
    notebook.cell("def gain(): return 3.0")
    assert [run.agent.gain() for run in runs] == [3.0] * 3
    assert {type(run.agent) for run in runs} == {notebook.names["Agent"]}


def test_a_matrix_is_shared_out_and_each_answer_keeps_its_place(notebook):
    notebook.cell(
        "def fails(row, column, seed):\n"
        "    if column != 'first': list(trainer(seed))\n"
        "    return f'{row} {column} {seed}'"
    )
    found = display.failures_of(notebook.names["fails"], "ab", ["first", "2 nd"], [4, 7])
    assert notebook.signal.exists(), "a worker should have taken a row"
    assert found == {
        "a": {"first": ["a first 4", "a first 7"], "2 nd": ["a 2 nd 4", "a 2 nd 7"]},
        "b": {"first": ["b first 4", "b first 7"], "2 nd": ["b 2 nd 4", "b 2 nd 7"]},
    }


def test_a_workers_prints_and_warnings_reach_the_notebook(notebook, capsys):
    notebook.cell("def each_run(): print('<b>hello'); warnings.warn('careful')")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert not all(in_the_kernel(notebook.train()))
    assert capsys.readouterr().out == "<b>hello\n" * 3
    assert [str(warning.message) for warning in caught].count("careful") == 3


def test_a_run_that_fills_a_list_of_the_notebook_is_left_to_the_kernel(notebook):
    notebook.cell("log = []\ndef each_run(): log.append(1)")
    assert all(in_the_kernel(notebook.train())) and notebook.names["log"] == [1, 1, 1]


def test_an_error_in_a_workers_run_is_raised_from_the_learners_own_line(notebook):
    notebook.cell("def each_run(): 1 / (torch.initial_seed() != SEED)")
    notebook.names["SEED"] = training.seeds()[-1]
    with pytest.raises(ZeroDivisionError) as raised:
        notebook.train()
    assert raised.traceback[-1].name == "each_run"


def test_a_worker_that_dies_costs_no_run(notebook):
    notebook.cell("def each_run():\n    if os.getpid() != KERNEL: os._exit(1)")
    assert in_the_kernel(notebook.train()) == [True] * 3


def test_what_cannot_be_sent_trains_in_the_kernel(notebook):
    notebook.names |= {"lock": threading.Lock(), "SIGNAL": "."}
    notebook.cell("def each_run(): lock.locked()")
    assert in_the_kernel(notebook.train()) == [True] * 3


@pytest.mark.parametrize("waiting", [False, True], ids=["while it trains", "while it waits"])
def test_an_interrupt_stops_the_workers_and_training_can_start_again(notebook, waiting):
    def interrupt():
        while not notebook.signal.exists():
            time.sleep(0.05)
        time.sleep(0.5)
        signal.raise_signal(signal.SIGINT)

    notebook.cell(
        f"def each_run():\n    for _ in range(0 if {waiting} and os.getpid() == KERNEL else 3000):"
        "\n        time.sleep(0.1)"
    )
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        notebook.train()
    assert not psutil.pid_exists(int(notebook.signal.read_text()))
    notebook.cell("def each_run(): pass")
    assert not all(in_the_kernel(notebook.train()))


@pytest.mark.parametrize("change", ["constant", "method", "anomaly mode", "watch"])
def test_a_worker_refuses_a_run_whose_surroundings_it_lacks(change, notebook):
    notebook.signal.touch()
    job = Job(notebook.names["trainer"], notebook.names["score"], 0)
    assert train_in_worker(Parcel(job).content)
    with pytest.MonkeyPatch.context() as patch:
        if change == "constant":
            patch.setattr(CartPole, "time_limit", 7)
        if change == "method":
            patch.setattr(CartPole, "initial_state", lambda self: None)
        with watch() if change == "watch" else torch.autograd.set_detect_anomaly(change[0] == "a"):
            parcel = Parcel(job)
    with pytest.raises(Unfaithful):
        train_in_worker(parcel.content)


def test_a_lessons_agents_come_back_from_a_worker_bit_for_bit():
    worker = schedule._hire()
    for path in select(["08", "17"]):
        lesson = load_lesson(path)
        job = Job(lambda s, m=lesson: m.train(m.update, s, iterations=3), lambda agent: 0, 5)
        parcel = Parcel(job)
        there = parcel.unpack(worker.submit(train_in_worker, parcel.content).result())
        weights = [training.runs.weights_by_part(run.agent) for run in (there, job.run())]
        torch.testing.assert_close(*weights, rtol=0, atol=0)
    worker.shutdown()


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5"])
def test_a_bad_number_of_workers_is_named(text, monkeypatch):
    monkeypatch.setenv("CLINIC_WORKERS", text)
    with pytest.raises(ValueError, match="CLINIC_WORKERS must be"):
        schedule.runs_at_once()


@pytest.mark.parametrize(
    ("busy", "free_gb", "expected"), [(0, 64, 8), (50, 64, 4), (100, 64, 1), (0, 2, 3)]
)
def test_only_idle_cores_and_free_memory_are_used(busy, free_gb, expected, monkeypatch):
    memory = psutil.virtual_memory()._replace(available=free_gb * 2**30)
    monkeypatch.delenv("CLINIC_WORKERS")
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(schedule.loky, "cpu_count", lambda: 8)
    monkeypatch.setattr(psutil, "cpu_percent", lambda interval: busy)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    assert schedule.runs_at_once() == expected
