import functools
import re

import nbformat
import pytest
import torch
from maintenance import LESSONS, NOTEBOOKS, path_of

from autograd_clinic import watch
from autograd_clinic.course import catalogue
from autograd_clinic.course.loader import load_lesson

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name[:2])
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.name[:2])
each_entry = pytest.mark.parametrize("entry", catalogue.LESSONS, ids=lambda entry: entry.number)
lesson_at = functools.cache(load_lesson)


def cells(path, tag=None):
    found = nbformat.read(path, as_version=4).cells
    return [cell for cell in found if tag is None or tag in cell.metadata.get("tags", ())]


def code_cells(path):
    return [cell for cell in cells(path) if cell.cell_type == "code"]


def exercises_in(path):
    """For each exercise: its name, its function's name, the starter and the printed solution."""
    code = "\n".join(cell.source for cell in code_cells(path))
    checks = re.findall(r'exercises\.check\("(\w+)", (\w+)\)', code)
    starters = [cell.source for cell in cells(path, "exercise")]
    solutions = [
        re.search(r"```python\n(.*?)```", c.source, re.S)[1] for c in cells(path, "solution")
    ]
    return [(*check, a, b) for check, a, b in zip(checks, starters, solutions, strict=True)]


def define(path, source, name):
    scope = dict(vars(lesson_at(path)))
    exec(source, scope)
    return scope[name]


def assert_reproduces(entry, device):
    lesson, expected = load_lesson(path_of(entry)), entry.reproduction
    agent, data = lesson.tiny_case()
    for part in vars(agent).values():
        if isinstance(part, torch.nn.Module):
            part.to(device)
    data = data.map(lambda t: t.to(device)) if hasattr(data, "map") else type(data)(1, device)
    error = None
    with watch() as report:
        try:
            lesson.variants[expected.variant](agent, data)
        except RuntimeError as raised:
            error = str(raised)
    assert expected.raises.fragment in error if expected.raises else error is None
    assert (report.findings[0].kind, report.findings[0].lesson) == (expected.kind, entry.name)
