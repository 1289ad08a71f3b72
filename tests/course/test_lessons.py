"""The lessons' own code, loaded from the notebooks."""

import itertools
import math
import sys

import pytest
import torch
from maintenance import LESSONS, fixed_update, select

from autograd_clinic import watch
from autograd_clinic.course.loader import load_lesson
from helpers.training.device import unvalidated
from helpers.training.runs import as_goal, run_seed, snapshots, weights_by_part
from tests.course.support import (
    PRETRAINED,
    cells,
    code_cells,
    each_lesson,
    exercises_in,
    lesson_at,
    quick_lesson_at,
    trainer_with,
    with_a_tiny_model,
)
from tests.diagnosis.support import assert_saw_everything

WITH_A_REPAIR = [p for p in LESSONS if any("yours" in c.source for c in code_cells(p))]


@each_lesson
@pytest.mark.parametrize("iterations", [3, pytest.param(8, marks=pytest.mark.further)])
def test_the_fixed_agent_has_no_findings(path, iterations):
    train = lesson_at(path).trainers["fixed"]
    with watch() as report:
        for _ in itertools.islice(train(0), iterations // 3 if path in PRETRAINED else iterations):
            pass  # a list of the measures would keep their graphs alive
    assert report.findings == []
    assert_saw_everything(report)


@each_lesson
def test_a_seed_gives_the_same_run_twice(path):
    def weights(seed):
        lesson = quick_lesson_at(path)
        *_, last = snapshots(lesson.train(fixed_update(lesson), seed, iterations=3))
        return next(w for w in next(iter(weights_by_part(last.agent).values())) if w.requires_grad)

    first = weights(1)
    assert torch.allclose(first, weights(1), atol=1e-4) and not torch.allclose(first, weights(2))


@unvalidated()
def files_that_run(trainers):
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        for trainer in trainers.values():
            next(trainer(0))
    finally:
        sys.setprofile(None)
    return files


@each_lesson
@with_a_tiny_model
def test_running_an_edited_cell_is_enough_to_train_it(path):
    """Each cell runs again in turn, under a new name. Its earlier code must never run after that."""
    (training_cell,) = [
        c.source for c in code_cells(path) if "runs = display.train_and" in c.source
    ]
    assert "train_and_plot(trainers,score,GOAL" in "".join(training_cell.split())
    scope, sources, edited_and_ran = {}, [cell.source for cell in cells(path, "definition")], 0
    for number, source in enumerate(sources):
        exec(compile(source, f"old {number}", "exec"), scope)
    first_run = files_that_run(scope["trainers"])
    for number, source in enumerate(sources):
        exec(compile(source, f"new {number}", "exec"), scope)
        if f"old {number}" in first_run:
            files = files_that_run(scope["trainers"])
            assert f"old {number}" not in files and f"new {number}" in files, source
            edited_and_ran += 1
    assert edited_and_ran >= 3


@pytest.mark.parametrize("path", WITH_A_REPAIR, ids=lambda path: path.name[:2])
@pytest.mark.parametrize(
    "extent", ["one iteration", pytest.param("to the goal", marks=pytest.mark.further)]
)
def test_the_printed_solution_trains_an_agent(path, extent):
    load = quick_lesson_at if extent == "one iteration" else lesson_at
    lesson, trainer = load(path), trainer_with(path, exercises_in(path)[0][-1], load)
    if extent == "one iteration":
        assert math.isfinite(lesson.score(next(snapshots(trainer(0))).agent))
    else:
        goal = as_goal(lesson.GOAL, lesson.score)
        assert any(goal.is_met(run_seed(trainer, lesson.score, seed).score) for seed in range(3))


def test_a_notebook_without_definitions_is_refused():
    with pytest.raises(ValueError, match="no code cell tagged"):
        load_lesson(select(["00"])[0])
