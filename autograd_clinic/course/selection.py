"""Makes a notebook fit a selection of the lessons: its tables list only those, and no link dies."""

import json
import re
from collections.abc import Sequence

from autograd_clinic.course.catalogue import CATALOGUE, Entry
from autograd_clinic.course.notebook_file import as_bytes

_LINK = re.compile(r"\[([^]]+)\]\((\d\d)_\w+\.ipynb[^)]*\)")
_LAST_COLUMN_OF_LINKS = re.compile(rf"(?m)^(\|.*\| )((?:{_LINK.pattern}(?:, )?)+) \|$\n?")
_EMPTY_TABLE = re.compile(r"(?m)^\|.*\|\n(\|---)+\|$(?!\n\|)\n*")


def with_links_only_to(chosen: Sequence[Entry], entry: Entry, content: bytes) -> bytes:
    numbers = [one.number for one in chosen]
    later = [one for one in CATALOGUE[CATALOGUE.index(entry) + 1 :] if one in chosen]
    following = [f"**Next:** [{one.number}. {one.title}]({one.file_name})" for one in later[:1]]
    command, notebook = "autograd-clinic lessons .", json.loads(content)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown":
            text = re.sub(r"\*\*Next:\*\*.*", lambda _: "".join(following), "".join(cell["source"]))
            text = text.replace(command, " ".join([command, *numbers]))
            text = _rows(text, numbers)
            text = _LINK.sub(lambda link: link[0] if link[2] in numbers else link[1], text)
            cell["source"] = text.splitlines(keepends=True)
    return as_bytes(notebook)


def _rows(text: str, numbers: list[str]) -> str:
    """Drop each row of an index that has no lesson left. The glossary keeps all its words."""

    def shortened(row: re.Match[str]) -> str:
        links = ", ".join(link[0] for link in _LINK.finditer(row[2]) if link[2] in numbers)
        return f"{row[1]}{links} |\n" if links or text.startswith("## Glossary") else ""

    return _EMPTY_TABLE.sub("", _LAST_COLUMN_OF_LINKS.sub(shortened, text))
