"""Makes learners' copies of the notebooks and scripts. A *student's* copy has no solutions."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from autograd_clinic.course.catalogue import BY_NUMBER, LESSONS, PRIMER, Entry
from autograd_clinic.course.notebook_file import UnreadableError, as_bytes, read_cells
from autograd_clinic.course.selection import with_links_only_to
from autograd_clinic.diagnosis import notebooks_folder

_HIDDEN_FROM_STUDENTS = {"reveal", "solution", "repair"}
# The cell after a question gives its answer away, so empty lines push it off the screen.
_DECIDE = "*Decide on your answer before you scroll on.*"
_SPOILER_GAP = _DECIDE + "<br>" * 30
# The publishing workflow pushes the students' copies to this branch, for Colab to open.
STUDENT_BRANCH = "student"
EXAMPLES = Path("examples")
FIXES = EXAMPLES / "fixes"


def installed_notebooks() -> list[Path]:
    if not (notebooks_folder() / PRIMER.file_name).is_file():
        raise FileNotFoundError("this installation has no notebooks: install the course again")
    return [notebooks_folder() / entry.file_name for entry in BY_NUMBER]


def notebook_copies(*, student: bool, chosen: Sequence[Entry] = BY_NUMBER) -> dict[Path, bytes]:
    """Return the content of each notebook for a learner's folder, by relative path."""
    copies = {}
    for entry, path in zip(BY_NUMBER, installed_notebooks()):
        if entry not in chosen:
            continue
        content = path.read_bytes().replace(b"../examples/", b"examples/")
        if len(chosen) < len(BY_NUMBER):
            content = with_links_only_to(chosen, entry, content)
        copies[Path(path.name)] = for_students(content) if student else content
    return copies


def example_copies(*, student: bool, chosen: Sequence[Entry] = BY_NUMBER) -> dict[Path, bytes]:
    """Return each lesson's script and, except for students, the diff that repairs it."""
    root, lessons = notebooks_folder().parent, [entry for entry in LESSONS if entry in chosen]
    paths = [EXAMPLES / f"{entry.name}.py" for entry in lessons]
    if not student:
        paths += [FIXES / f"{entry.name}.diff" for entry in lessons]
    if not all((root / path).is_file() for path in paths):
        raise FileNotFoundError("this installation lacks the examples: install the course again")
    return {path: (root / path).read_bytes() for path in paths}


def paths_with_solutions(folder: Path) -> list[Path]:
    """Return the course's files and folders in `folder` that hold solutions."""
    notebooks = [Path(entry.file_name) for entry in BY_NUMBER]
    found = [path for path in notebooks if _has_hidden_cells(folder / path)]
    if any((folder / FIXES / f"{entry.name}.diff").is_file() for entry in LESSONS):
        found.append(FIXES)
    return found


def file_shadowing_helpers(folder: Path) -> str | None:
    """Return the user's file that a notebook in `folder` would import as `helpers`."""
    if (folder / "helpers/training/runs.py").exists():  # a checkout of the course
        return None
    # Python joins two `helpers` folders that have no `__init__.py`, and looks in the user's first.
    modules = ("display", "exercises", "envs", "language", "models", "training")
    inner = [f"helpers/{name}{ending}" for name in modules for ending in (".py", "/__init__.py")]
    names = ("helpers.py", "helpers/__init__.py", *inner)
    return next((name for name in names if (folder / name).exists()), None)


def holds_student_copies(folder: Path) -> bool:
    paths = (folder / entry.file_name for entry in BY_NUMBER)
    return any(path.is_file() and _DECIDE.encode() in path.read_bytes() for path in paths)


def for_students(content: bytes) -> bytes:
    """Remove a notebook's outputs, answers and solutions, and point its links at such copies."""
    notebook, kept = json.loads(content), []
    for cell in notebook["cells"]:
        tags = set(cell["metadata"].get("tags", ()))
        if "reveal" in tags:
            cell["metadata"], cell["source"] = {}, [_SPOILER_GAP]
        elif tags & _HIDDEN_FROM_STUDENTS:
            continue
        elif cell["cell_type"] == "code":
            cell["outputs"], cell["execution_count"] = [], None
        else:
            cell["source"] = [_line_for_students(line) for line in cell["source"]]
        kept.append(cell)
    return as_bytes(notebook | {"cells": kept})


def _has_hidden_cells(path: Path) -> bool:
    with suppress(UnreadableError):
        return any(cell.tags & _HIDDEN_FROM_STUDENTS for cell in read_cells(path))
    return False


def _line_for_students(line: str) -> str:
    line = line.replace("autograd-clinic lessons ", "autograd-clinic lessons --student ")
    colab_link = r"(colab\.research\.google\.com/github/\S+?/blob/)[^/]+"
    return re.sub(colab_link, rf"\g<1>{STUDENT_BRANCH}", line)
