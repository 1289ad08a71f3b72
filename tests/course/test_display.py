import time

import pytest
import torch

from autograd_clinic.course.display import widgets
from helpers import display, exercises, training


def case():
    return exercises.case("01")


def test_expect_error_wants_that_very_error():
    with pytest.raises(AssertionError, match="ran without one"), display.expect_error("boom"):
        pass
    with pytest.raises(RuntimeError, match="other"), display.expect_error("boom"):
        raise RuntimeError("other")
    with pytest.raises(NameError), display.expect_error("boom"):
        raise NameError("boom")


def test_the_explorer_shows_a_failure_in_its_callback():
    def fine(agent, batch):
        agent.actor(batch.obs).sum().backward()

    choice, caption, image = display.explorer(
        {"fine": fine, "typo": lambda a, b: a.acter}, case
    ).children
    choice.value = "typo"
    assert "AttributeError" in caption.value and not image.value


def test_training_can_start_again_after_an_interrupt(monkeypatch):
    shown, interrupts = [], [KeyboardInterrupt()]
    monkeypatch.setattr(widgets, "display", shown.append)

    def trainer(seed):
        for i in range(4):
            if i == 2 and interrupts:
                raise interrupts.pop()
            yield training.Snapshot(None, i, 4, {"step": lambda i=i: i})

    with pytest.raises(KeyboardInterrupt):
        display.train_all({"a": trainer}, lambda agent: 1.0)
    runs = display.train_all({"a": trainer}, lambda agent: 1.0)
    stopped, finished = (panel.children[0] for panel in shown)
    assert stopped.bar_style == "danger" and finished.value == finished.max == 3
    assert [run.curves["step"] for run in runs["a"]] == [[0, 1, 2, 3]] * 3


def test_a_huge_graph_is_cut_short_within_seconds():
    def unrolled(agent):
        x = torch.ones(1, 4)
        for _ in range(500):
            x = agent.actor(x).repeat(1, 2).tanh()
        return x.sum()

    start = time.process_time()
    assert "cut short" in display.torchviz_graph(unrolled(case()[0])).description
    marked = display.marked_graph(lambda agent, batch: unrolled(agent).backward(), case)
    assert "reaches actor" in marked.description and time.process_time() - start < 20
