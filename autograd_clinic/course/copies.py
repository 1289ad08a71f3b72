"""The course's notebooks, as installed, and the students' copies of them."""

import json
import re
from pathlib import Path

from autograd_clinic.course.catalogue import BY_NUMBER, PRIMER
from autograd_clinic.report.links import notebooks_folder

_HIDDEN_FROM_STUDENTS = {"reveal", "solution"}
# The publishing workflow pushes the students' copies to this branch, for Colab to open.
STUDENT_BRANCH = "student"


def installed_notebooks() -> list[Path]:
    if not (notebooks_folder() / PRIMER.file_name).is_file():
        raise FileNotFoundError("this installation has no notebooks: install the course again")
    return [notebooks_folder() / entry.file_name for entry in BY_NUMBER]


def for_students(content: bytes) -> bytes:
    """The notebook without its outputs, its answers to the predictions and its solutions."""
    notebook = json.loads(content)
    notebook["cells"] = [
        cell
        for cell in notebook["cells"]
        if _HIDDEN_FROM_STUDENTS.isdisjoint(cell["metadata"].get("tags", ()))
    ]
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell["outputs"], cell["execution_count"] = [], None
        else:
            cell["source"] = [_to_student_branch(line) for line in cell["source"]]
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()


def _to_student_branch(line: str) -> str:
    colab_link = r"(colab\.research\.google\.com/github/\S+?/blob/)[^/]+"
    return re.sub(colab_link, rf"\g<1>{STUDENT_BRANCH}", line)
