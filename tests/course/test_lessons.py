"""The lessons' own code, loaded from the notebooks."""

import itertools
import re

import pytest
import torch
from maintenance import select

from autograd_clinic import watch
from autograd_clinic.course.loader import load_lesson
from helpers import display
from helpers.training.runs import run_seed, weights_by_part
from tests.course.support import code_cells, define, each_lesson, exercises_in, lesson_at
from tests.diagnosis.support import assert_saw_everything


@each_lesson
def test_the_fixed_agent_has_no_findings(path):
    train = lesson_at(path).trainers["fixed"]
    with watch() as report:
        list(itertools.islice(train(0), 8))
    assert report.findings == []
    assert_saw_everything(report)


@each_lesson
def test_training_never_reads_from_the_device(path):
    """The meta device holds no numbers, so any read raises, and so does mixing in the CPU."""
    lesson = load_lesson(path)
    lesson.device = torch.device("meta")
    options = {"device": lesson.device} if path.name.startswith("09") else {}
    *_, last = lesson.trainers["fixed"](0, iterations=2, **options)
    weights = [w for part in weights_by_part(last.agent).values() for w in part]
    assert all(w.is_meta for w in weights) and any(w.grad is not None for w in weights)


@each_lesson
def test_a_seed_gives_the_same_run_twice(path):
    def weights(seed):
        *_, last = lesson_at(path).trainers["fixed"](seed, iterations=3)
        return next(iter(weights_by_part(last.agent).values()))[0]

    first = weights(1)
    assert torch.allclose(first, weights(1), atol=1e-4) and not torch.allclose(first, weights(2))


@each_lesson
def test_every_choice_in_the_explorer_draws(path):
    lesson = lesson_at(path)
    choice, caption, image = display.explorer(lesson.variants, lesson.tiny_case).children
    pictures = set()
    for name in reversed(choice.options):
        choice.value = name
        assert bytes(image.value).startswith(b"\x89PNG") or "no graph" in caption.value, (
            caption.value
        )
        pictures.add(bytes(image.value))
    assert len(pictures) > 1


@each_lesson
def test_the_printed_solution_trains_an_agent(path):
    ((_, function, _, solution),) = exercises_in(path)
    lesson = lesson_at(path)
    call = next(c.source for c in code_cells(path) if "train_yours(" in c.source)
    expression = re.search(r"train_yours\(verdict, (.*), score, GOAL\)", call)[1]
    trainer = eval(expression, {**vars(lesson), function: define(path, solution, function)})
    scores = (run_seed(trainer, lesson.score, seed).score for seed in range(3))
    assert any(map(lesson.GOAL.is_met, scores))


def test_a_notebook_without_definitions_is_refused():
    with pytest.raises(ValueError, match="no code cell tagged"):
        load_lesson(select(["00"])[0])
