import functools
import re

import nbformat
import pytest
from maintenance import LESSONS, NOTEBOOKS

from helpers.lessons import load_lesson

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name[:2])
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.name[:2])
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
