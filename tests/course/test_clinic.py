"""The patients arrive ill, give nothing away, and recover."""

import re
from statistics import mean

import pytest
from maintenance import path_of

from autograd_clinic.course.catalogue import CLINIC
from autograd_clinic.course.exercises import charts, clinic
from helpers import exercises
from tests.course.support import cells, define, exercises_in
from tests.diagnosis.support import errors_of_faults

NOTEBOOK = path_of(CLINIC)
PATIENTS = {name: rest for name, *rest in exercises_in(NOTEBOOK)}
# The curve that shows the illness, and where a healthy one ends.
HEALTHY = {
    "13A": ("Return in training", 400, 500),
    "13B": ("Return in training", 10, 15),
    "13C": ("Mean value", 8.5, 11),
    "13D": ("Mean Q-value", 9, 11.5),
    "13E": ("Change of the log-probabilities", 0, 0.06),
    "13F": ("Return in training", -400, 0),
    "13G": ("Return in training", 400, 500),
    "13H": ("Exact, greedily (%)", 90, 100),
    "13I": ("Return in training", 400, 500),
    "13J": ("KL from the reference", 0.3, 1),
}


def patient(name, is_repaired):
    function, starter, solution = PATIENTS[name]
    return define(NOTEBOOK, solution if is_repaired else starter, function)


def is_well(name, update, seed):
    label, low, high = HEALTHY[name]
    with errors_of_faults():
        return low <= mean(charts.train(name, update, seed).curves[label][-5:]) <= high
    return False


def test_every_patient_is_in_the_notebook():
    assert list(PATIENTS) == list(clinic.PATIENT_SPECS) == list(HEALTHY)


@pytest.mark.further
@pytest.mark.parametrize("name", PATIENTS)
def test_a_patient_arrives_ill_and_recovers(name):
    assert not all(is_well(name, patient(name, False), seed) for seed in range(3))
    assert any(is_well(name, patient(name, True), seed) for seed in range(3))


def test_a_chart_keeps_the_first_curve_and_shows_a_traceback(monkeypatch, capsys):
    monkeypatch.setattr(charts, "_first_runs", {})
    assert "now" not in exercises.chart("13A", patient("13A", False)).description
    later = exercises.chart("13A", patient("13A", True))
    assert "a healthy agent against on arrival against now" in later.description
    assert exercises.chart("13H", patient("13H", False)) is None
    printed = capsys.readouterr().out
    assert (
        "loss.backward()" in printed and "a second time" in printed and "charts.py" not in printed
    )
    assert exercises.chart("13I", lambda agent, rounds: None) is None
    assert "gone through `rounds`" in capsys.readouterr().out
    with pytest.raises(ValueError, match="there are 13A"):
        exercises.chart("14", print)


def test_nothing_in_sight_names_a_fault():
    folded = cells(NOTEBOOK, "hint") + cells(NOTEBOOK, "solution")
    for cell in cells(NOTEBOOK):
        shown = [o.get("text") or o.data["text/plain"] for o in cell.get("outputs", ())]
        shown += [cell.source] * (cell.cell_type == "markdown" and cell not in folded)
        giveaways = r"detach|attached|broadcast|mask|shift|rsample|wrong with `|finding\(s\)"
        assert not re.search(giveaways, "\n".join(shown))
