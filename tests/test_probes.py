"""The ladder of probe tasks, on a tabular agent that learns each task in an instant."""

import gymnasium
import numpy as np
import pytest
import torch

from autograd_clinic import probe
from autograd_clinic.commands.main import main


def q_learning(sign=1, sees=True, gamma=0.9):
    env, rng = gymnasium.make("CartPole-v1"), np.random.default_rng(0)
    table, rows = torch.nn.Parameter(torch.rand(16, 2) / 100), {}
    optimizer = torch.optim.SGD([table], lr=0.1)

    def values(observation):
        key = tuple(observation > 0) if sees else ()
        return table[rows.setdefault(key, len(rows))]

    observation, _ = env.reset(seed=0)
    for _ in range(30_000):
        q = values(observation)
        action = int(rng.integers(2) if rng.random() < 0.1 else q.argmax())
        observation, reward, terminated, truncated, _ = env.step(action)
        future = 0 if terminated else values(observation).max().item()
        optimizer.zero_grad()
        (q[action] - sign * reward - gamma * future).square().backward()
        optimizer.step()
        if terminated or truncated:
            observation, _ = env.reset()


@pytest.mark.parametrize(
    ("mistake", "rung"),
    [
        ({}, None),
        ({"sign": -1}, "action"),
        ({"sees": False}, "observation"),
        ({"gamma": 0}, "delay"),
    ],
    ids=str,
)
def test_a_mistake_fails_the_rung_that_needs_its_ability(mistake, rung):
    report = probe(lambda: q_learning(**mistake), seconds=120)
    assert report.failed == rung
    assert "undecided" not in report.statuses.values()


def test_a_program_without_an_environment_is_undecided():
    assert probe(lambda: None).statuses["action"] == "undecided"


def test_the_command_cannot_tell_for_a_crash_and_keeps_no_writes(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.pt").write_text("mine")
    (tmp_path / "train.py").write_text("open('model.pt', 'w').write('lost')\n1 / 0\n")
    assert main(["probe", "train.py"]) == 2
    assert "ZeroDivisionError" in capfd.readouterr().out
    assert (tmp_path / "model.pt").read_text() == "mine"
