import io
import re
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch
from PIL import Image, ImageSequence
from torch.distributions import Distribution

from autograd_clinic.course.display import live
from autograd_clinic.course.display.graphs import marked_graph
from autograd_clinic.course.display.scenes import SCENES
from helpers import display, exercises, training
from helpers.envs import Assignment


def case():
    return exercises.case("01")


def test_expect_error_wants_that_very_error():
    with pytest.raises(AssertionError, match="ran without one"), display.expect_error("boom"):
        pass
    with pytest.raises(RuntimeError, match="other"), display.expect_error("boom"):
        raise RuntimeError("other")
    with pytest.raises(NameError), display.expect_error("boom"):
        raise NameError("boom")


class Output:
    """Stands in for a notebook's output, and keeps what was shown in it."""

    def __init__(self):
        self.shown = []

    def update(self, content, **_):
        self.shown.append(content)
        return self


def counting(seed):
    agent = torch.nn.ModuleDict({"net": torch.nn.Linear(1, 1)})
    for i in range(4):
        yield agent, (i + 1) / 4, {"step": i}


def test_training_can_start_again_after_an_interrupt(monkeypatch):
    monkeypatch.setattr(live, "display", (output := Output()).update)

    def interrupted(seed):
        yield next(counting(seed))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        display.train_all({"a": interrupted}, lambda agent: 1.0)
    assert output.shown[-1] == {"text/plain": ""}
    runs = display.train_all({"a": counting}, lambda agent: 1.0, seeds=[0, 1, 2])
    assert output.shown[-2] == {"text/plain": "Training: 100%"}
    assert [run.curves["step"] for run in runs["a"]] == [[0, 1, 2, 3]] * 3


def test_the_curve_grows_under_one_description(monkeypatch):
    """nbval compares the first picture's description with the saved last one's."""
    monkeypatch.setattr(live, "display", (output := Output()).update)
    monkeypatch.setattr(live.RedrawTimer, "is_due", lambda _: True)
    goal = training.Goal("score", 1)
    display.train_and_plot({"a": counting, "fixed": counting}, lambda a: 1.0, goal, seeds=[0])
    assert len({picture.png for picture in output.shown}) > 4
    assert len({picture.description for picture in output.shown}) == 1


@pytest.mark.parametrize(("score", "words"), [(2.0, "The goal is met"), (0.5, "missed the goal")])
def test_training_says_whether_the_goal_was_met(score, words, monkeypatch, capsys):
    monkeypatch.setattr(live, "display", Output().update)
    display.train_yours(True, counting, lambda agent: score, training.Goal("score", 1))
    assert words in capsys.readouterr().out
    display.train_and_plot({"yours": counting}, lambda agent: score, 1)
    assert words.replace("The goal is met", "passes: the median") in capsys.readouterr().out


def test_the_first_curve_comes_at_once_and_the_chart_keeps_moving(monkeypatch):
    clock, drawn_at = [0.0], []

    def slow(seed):
        for i in range(100):
            clock[0] += 0.1
            yield torch.nn.Linear(1, 1), (i + 1) / 100, {"step": i}

    output = Output()
    output.update = lambda *_, **__: drawn_at.append(clock[0]) or output
    monkeypatch.setattr(live, "display", output.update)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    display.train_and_plot({"a": slow}, lambda agent: 1.0, None, seeds=[0])
    assert drawn_at[0] < 1 and max(b - a for a, b in pairwise(drawn_at)) < 2


def test_training_leaves_the_distributions_checks_as_they_were():
    def trainer(seed):
        torch.distributions.Normal(0.0, -1.0)  # which raises if it is checked
        yield from counting(seed)

    Distribution.set_default_validate_args(True)  # `torch.compile`, in other tests, turns them off
    display.train_all({"a": trainer}, lambda agent: 1.0, seeds=[0])
    with pytest.raises(ValueError, match="invalid values"):
        torch.distributions.Normal(0.0, -1.0)


def test_the_table_says_which_rows_match_the_fix():
    def scaled(by):
        return lambda agent, batch: (by * agent.actor(batch.obs).sum()).backward()

    table = display.gradient_table({"same": scaled(1), "near": scaled(1.01)}, case, scaled(1))
    verdicts = [line.rpartition(" ")[2] for line in table.description.splitlines()[1:]]
    assert verdicts == ["(correct)", "(wrong)", "(correct)"]


def test_stepping_through_backward_gives_autograds_numbers_and_changes_nothing():
    a, b = (torch.tensor(number, requires_grad=True) for number in (2.0, 5.0))
    product = a * b
    loss = product + a
    steps = display.step_through_backward(a=a, b=b, product=product, loss=loss).picture.description
    assert a.grad is None
    loss.backward()
    assert f"adds {a.grad:g} to a.grad and {b.grad:g} to b.grad" in steps and a.grad == 6


def test_a_readers_text_stays_text():
    def before():
        return "<b>$x$"

    assert not re.search(r"<b>\$", display.diff(before, case)._repr_html_())


@pytest.mark.parametrize("task", SCENES)
def test_every_task_has_a_portrait_and_an_animation_that_starts_with_its_end(task):
    def policy(obs):
        return torch.ones(len(obs), *task.action_space.shape, dtype=torch.long)

    if task is Assignment:
        policy = training.greedy(lambda obs: Assignment.action_mask(obs).float())
    assert "Earns" in display.show_task(task).description
    image = Image.open(io.BytesIO(display.animate(task, {"a": policy, "b": policy}).png))
    durations = [frame.info["duration"] for frame in ImageSequence.Iterator(image)]
    assert len(durations) > 1 and durations[0] == max(durations)


def test_a_huge_graph_is_cut_short_within_seconds():
    def unrolled(agent):
        x = torch.ones(1, 4)
        for _ in range(500):
            x = agent.actor(x).repeat(1, 2).tanh()
        return x.sum()

    start = time.process_time()
    marked = marked_graph(lambda agent, batch: unrolled(agent).backward(), case)
    assert "reaches agent.actor" in marked.description and time.process_time() - start < 20


def test_training_runs_the_code_as_the_reader_has_patched_it(monkeypatch):
    def trainer(seed):
        net = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(net.weight)
        net(torch.ones(1)).backward()
        torch.optim.SGD(net.parameters(), lr=1).step()
        yield training.Snapshot(net, 0, 1, {})

    def scores():
        runs = display.train_all({"a": trainer}, lambda net: net.weight.item(), [0, 1, 2])
        return [run.score for run in runs["a"]]

    state = torch.get_rng_state()
    assert scores() == [-1] * 3 and torch.equal(state, torch.get_rng_state())
    monkeypatch.setattr(torch.optim.SGD, "step", lambda self: None)
    assert scores() == [0] * 3
