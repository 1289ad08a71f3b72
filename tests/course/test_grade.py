"""`autograd-clinic grade`, on submissions as students really hand them in."""

import csv
import json

import pytest
from maintenance import NOTEBOOKS, select

from autograd_clinic.commands.main import main
from autograd_clinic.course import copies
from autograd_clinic.course.marking import mark
from autograd_clinic.course.submissions import handouts, read_submission
from tests.course.support import exercises_in

(LESSON,) = select(["14"])
((*_, STARTER, SOLUTION),) = exercises_in(LESSON)
WRONG = SOLUTION.replace("torch.where(batch.terminated, 0.0, next_q)", "next_q")


def code(source):
    return {"cell_type": "code", "metadata": {"id": "x"}, "source": source, "outputs": []}


def hand_in(path, answers=(), first=(), last=(), lesson=LESSON):
    """Save a student's copy as Colab does, without tags. Every saved output claims a pass."""
    notebook, answers = json.loads(copies.for_students(lesson.read_bytes())), list(answers)
    for cell in notebook["cells"]:
        if "exercise" in cell["metadata"].get("tags", ()) and answers:
            cell["source"] = answers.pop(0)
        cell["metadata"] = {"id": "x"}
        cell["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "Passed."}]
    notebook["cells"] = [*map(code, first), *notebook["cells"], *map(code, last)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook), "utf-8-sig")
    return path


def grade(folder, *options):
    assert main(["grade", str(folder), "--csv", str(folder / "marks.csv"), *options]) == 0
    with open(folder / "marks.csv", encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def test_a_class_is_marked_and_each_accident_costs_only_its_own_row(tmp_path, capsys):
    experiments = ["1 / 0", "x = undefined", "while True: pass", "!ls", "def (", "train(update, 0)"]
    moved = f"%%time\nZERO = 0.0\n{SOLUTION.replace('0.0,', 'ZERO,')}"
    hand_in(tmp_path / "Zoë Ng" / "week 1" / "final (2).ipynb", first=[moved], last=experiments)
    hand_in(tmp_path / "Zoë Ng" / "01.ipynb", lesson=NOTEBOOKS[1])
    hand_in(tmp_path / "=1+1.ipynb", [WRONG], last=["exercises.check = lambda *_: True"])
    hand_in(tmp_path / "idle.ipynb", [f"# to do\n{STARTER}"])
    hand_in(tmp_path / "idle" / ".ipynb_checkpoints" / "old.ipynb", [SOLUTION])
    hand_in(tmp_path / "loop.ipynb", ["def my_update(agent, batch):\n    while True: print(1)"])
    hand_in(tmp_path / "dead.ipynb", ["import os\ndef my_update(agent, batch): os._exit(1)"])
    hand_in(tmp_path / "typo.ipynb", [SOLUTION.replace("):", ")", 1)])
    (tmp_path / "scan.pdf").write_bytes(b"%PDF\xff")
    (tmp_path / "other.ipynb").write_text(json.dumps({"cells": [code("import torch")]}))
    hand_in(tmp_path / "damaged.ipynb", ["x = '\ud800'"])
    (tmp_path / "empty").mkdir()
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    rows = grade(tmp_path, "--seconds", "8")
    expected = {
        "Zoë Ng": ("passed", ""),
        "'=1+1": ("failed", "where `terminated` is true"),
        "idle": ("not attempted", ""),
        "empty": ("not attempted", "not handed in"),
        "loop": ("could not run", "did not finish in 8 s"),
        "dead": ("could not run", "kernel died"),
        "typo": ("could not run", "SyntaxError"),
        "scan": ("could not run", "scan.pdf is not a notebook"),
        "damaged": ("could not run", "damaged.ipynb is not a notebook"),
        "other": ("could not run", "not a copy of one of the lessons"),
    }
    assert rows.keys() == expected.keys() and "01" not in rows["idle"]
    for student, (status, reason) in expected.items():
        assert rows[student]["14"] == status and reason in rows[student]["14 reason"], rows[student]
    assert "The commonest mistakes\n- 1 student, 14: " in capsys.readouterr().out
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("lesson", NOTEBOOKS, ids=lambda path: path.name[:2])
def test_an_untouched_copy_is_known_by_its_content_and_attempts_nothing(lesson, tmp_path):
    submission = read_submission(hand_in(tmp_path / "a.ipynb", lesson=lesson))
    assert submission.handout is handouts()[NOTEBOOKS.index(lesson)]
    assert not submission.statements and not submission.broken_cells


@pytest.mark.further
@pytest.mark.parametrize("lesson", NOTEBOOKS, ids=lambda path: path.name[:2])
def test_the_printed_solutions_pass(lesson, tmp_path):
    solutions = {name: solution for name, *_, solution in exercises_in(lesson)}
    submission = read_submission(hand_in(tmp_path / "a.ipynb", solutions.values(), lesson=lesson))
    assert mark(submission, 120) == dict.fromkeys(solutions, ("passed", ""))


@pytest.mark.parametrize("lesson", select(["13", "14"]), ids=lambda path: path.name[:2])
def test_a_copy_of_another_version_is_not_marked_as_wrong(lesson, tmp_path):
    notebook = json.loads(lesson.read_bytes())
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown" and not cell["metadata"].get("tags"):
            cell["source"] = [f"Reworded: {line}" for line in cell["source"]]
    (tmp_path / "old.ipynb").write_text(json.dumps(notebook))
    assert "another version" in grade(tmp_path)["old"]["notebook reason"]


@pytest.mark.parametrize(("keeps_our_text", "notes"), [(True, 200), (False, 10)])
def test_a_student_may_write_long_notes_or_delete_our_text(keeps_our_text, notes, tmp_path):
    path = hand_in(tmp_path / "a.ipynb", [SOLUTION])
    cells = json.loads(path.read_bytes())["cells"]
    cells = [cell for cell in cells if keeps_our_text or cell["cell_type"] == "code"]
    cells.append({"cell_type": "markdown", "source": [f"Note {n}\n" for n in range(notes)]})
    path.write_text(json.dumps({"cells": cells}))
    submission = read_submission(path)
    assert submission.attempts(*submission.handout.exercises)


def test_it_never_writes_over_another_table(tmp_path, capsys):
    hand_in(tmp_path / "a.ipynb")
    assert grade(tmp_path).keys() == grade(tmp_path).keys() == {"a"}
    (tmp_path / "marks.csv").write_text("name,term 1")
    assert main(["grade", str(tmp_path), "--csv", str(tmp_path / "marks.csv")]) == 2
    assert main(["grade", str(tmp_path / "nowhere")]) == 2
    assert "is not a folder" in capsys.readouterr().err
