"""Loads a notebook's own code, so that tests and scripts never need a copy of it."""

import linecache
from pathlib import Path
from types import ModuleType

from autograd_clinic.course.notebook_file import read_cells
from autograd_clinic.diagnosis import cell_file


def load_lesson(path: Path | str) -> ModuleType:
    """Run the cells tagged `definition`, and return what they define.

    A lesson defines `update(agent, batch)`, `train(update, seed)`, `score(agent)`, its `GOAL`,
    and `trainers`, which maps "fixed" and each trained variant to a function of the seed.
    """
    path = Path(path)
    tagged = [cell for cell in read_cells(path) if cell.is_code and "definition" in cell.tags]
    if not tagged:
        raise ValueError(f"{path} has no code cell tagged 'definition'")
    lesson = ModuleType(path.stem)
    for number, _, source, _ in tagged:
        name = cell_file(str(path), number)
        # Tracebacks and marked graphs look their lines up here.
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        exec(compile(source, name, "exec"), vars(lesson))
    return lesson
