"""Reads and writes a notebook, without nbformat, which a user's own Python may lack."""

import json
from pathlib import Path
from typing import Any, NamedTuple


class UnreadableError(ValueError):
    """The file is not the notebook that it should be. The message names the file and the cause."""


class NotebookCell(NamedTuple):
    number: int  # among all the cells, from 1
    is_code: bool
    source: str
    tags: set[str]


def read_cells(path: Path) -> list[NotebookCell]:
    try:
        notebook, cells = json.loads(path.read_bytes()), []
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        for n, cell in enumerate(notebook["cells"], 1):
            tags = set(cell.get("metadata", {}).get("tags", ()))
            is_code = cell["cell_type"] == "code"
            cells.append(NotebookCell(n, is_code, "".join(cell["source"]), tags))
        is_python = language.lower().startswith("python")
    except OSError as error:
        raise UnreadableError(f"cannot read {path.name}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnreadableError(f"{path.name} is not a notebook in Jupyter's format 4") from None
    if not is_python:
        raise UnreadableError(f"{path.name} is a notebook in {language}, not in Python")
    return cells


def as_bytes(notebook: dict[str, Any]) -> bytes:
    return (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()
