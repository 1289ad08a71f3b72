"""Names for notebook cells. To Python a cell is a file, and in a kernel its name is only a hash."""

import linecache
import re
import sys
from typing import Any

_NOTEBOOK_CELL = re.compile(r"(.+\.ipynb):cell (\d+)", re.IGNORECASE)
_KERNEL_CELL = re.compile(r"ipykernel_\d+[\\/]|<ipython-input-|ipython-input-\d+\.py")
_execution_counts: dict[str, int] = {}


def cell_file(notebook: str, number: int) -> str:
    """Return a file name for the notebook's `number`th cell, from 1, to run it without Jupyter."""
    return f"{notebook}:cell {number}"


def parse_cell_file(file: str) -> tuple[str, int | None]:
    """Undo `cell_file`. For any other file name, return that name and None."""
    match = _NOTEBOOK_CELL.fullmatch(file)
    return (match[1], int(match[2])) if match else (file, None)


def is_cell(file: str) -> bool:
    return _KERNEL_CELL.search(file) is not None or parse_cell_file(file)[1] is not None


def remember_execution_count(file: str, shell: Any) -> None:
    """For a magic, which runs a changed copy of its cell that the history does not hold."""
    _execution_counts[file] = len(shell.history_manager.input_hist_parsed) - 1  # entry 0 is a dummy


def outside_timing(file: str, line: int) -> tuple[str, int]:
    """`%%time` runs its cell under a name that has no source. Return the place in the cell."""
    shell = _shell() if file == "<timed exec>" else None
    if shell is None or not (cell := shell.history_manager.input_hist_raw[-1]).startswith("%%time"):
        return file, line
    file = shell.compile.cache("#" + cell)
    remember_execution_count(file, shell)
    return file, line + 1


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def cell_name(file: str) -> str:
    """Return "cell [3]" for `In [3]` of a kernel, and "cell 3" for a notebook file's third cell.

    It is just "cell" if the number is unknown, and "" for a file that is no cell.
    """
    if not is_cell(file):
        return ""
    if (number := parse_cell_file(file)[1]) is not None:
        return f"cell {number}"
    source = "".join(linecache.getlines(file)).strip()
    count = _execution_counts.get(file) or _find_execution_count(source)
    return f"cell [{count}]" if count else "cell"


def _find_execution_count(source: str) -> int | None:
    history = shell.history_manager.input_hist_parsed if (shell := _shell()) else []
    return next((n for n in reversed(range(len(history))) if history[n].strip() == source), None)
