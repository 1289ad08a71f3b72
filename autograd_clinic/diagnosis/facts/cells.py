"""Names for notebook cells. To Python a cell is a file, and in a kernel its name is only a hash."""

import linecache
import re
import sys
from typing import Any

_NOTEBOOK_CELL = re.compile(r"(.+\.ipynb):cell (\d+)", re.IGNORECASE)
_KERNEL_CELL = re.compile(r"ipykernel_\d+[\\/]|<ipython-input-|ipython-input-\d+\.py")
_counts: dict[str, int] = {}


def cell_file(notebook: str, place: int) -> str:
    """Return the file name for a cell of a notebook that runs without Jupyter."""
    return f"{notebook}:cell {place}"


def split_cell_file(file: str) -> tuple[str, int | None]:
    match = _NOTEBOOK_CELL.fullmatch(file)
    return (match[1], int(match[2])) if match else (file, None)


def is_cell(file: str) -> bool:
    return _KERNEL_CELL.search(file) is not None or split_cell_file(file)[1] is not None


def name_running_cell(file: str, shell: Any) -> None:
    """Remember which cell `file` stands for. A magic compiles its cell under a new name."""
    _counts[file] = len(shell.history_manager.input_hist_parsed) - 1


def cell_name(file: str) -> str:
    """Return a name such as "cell [3]" for a cell's file, and "" for any other file."""
    if not is_cell(file):
        return ""
    if (place := split_cell_file(file)[1]) is not None:
        return f"cell {place}"
    count = _counts.get(file) or _count_in_history("".join(linecache.getlines(file)).strip())
    return f"cell [{count}]" if count else "cell"


def _count_in_history(source: str) -> int | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    history = shell.history_manager.input_hist_parsed if shell else []
    return next((n for n in reversed(range(len(history))) if history[n].strip() == source), None)
