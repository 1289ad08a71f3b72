"""Rows of text for Graphviz's HTML labels. Whatever the user wrote stays text."""

import html
import os
import re
import textwrap
from collections.abc import Mapping

from ..facts.sites import Site

# Colab has only Liberation 1.07, so a label may use no symbol that this font lacks.
SANS, MONO = "DejaVu Sans,Helvetica,Arial", "DejaVu Sans Mono,Menlo,Consolas,monospace"


def font(text: str, colour: str, bold: bool = False, face: str = SANS, size: int = 11) -> str:
    # Graphviz expands backslash codes such as \N even in HTML labels, and rejects control codes.
    printable = "".join(c if c.isprintable() else " " for c in text).replace("\\", "\\\\")
    escaped = html.escape(printable).replace("]", "&#93;") or " "
    inner = f"<B>{escaped}</B>" if bold else escaped
    return f'<FONT FACE="{face}" POINT-SIZE="{size}" COLOR="{colour}">{inner}</FONT>'


def cell(content: str, **attrs: object) -> str:
    return f"<TD{_options(attrs)}>{content}</TD>"


def _options(attrs: Mapping[str, object]) -> str:
    return "".join(f' {name.upper()}="{value}"' for name, value in attrs.items())


def table(
    rows: list[str], spacing: int = 0, padding: int = 1, attrs: Mapping[str, object] = {}
) -> str:
    """Return an HTML table. Each of `rows` is the markup of one or more cells."""
    inner = "".join(f"<TR>{cells}</TR>" for cells in rows or [cell(" ")])
    options = _options({"border": 0, "cellspacing": spacing, "cellpadding": padding, **attrs})
    return f"<TABLE{options}>{inner}</TABLE>"


def row(text: str, colour: str, bold: bool = False, face: str = SANS, size: int = 11) -> str:
    return cell(font(text, colour, bold, face, size))


def prose(text: str, colour: str, width: int, bold: bool = False) -> list[str]:
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return [row(line, colour, bold) for line in lines]


def code_lines(site: Site, width: int, most: int) -> list[str]:
    lines = wrapped(code_of(site), width)
    if len(lines) > most:
        lines[most - 1 :] = [lines[most - 1].rstrip() + "…"]
    return [line.rstrip() for line in lines]


def code_of(site: Site) -> str:
    return site.source.split("  #")[0]


def place(site: Site) -> str:
    """Return a short name for the line, such as "train.py:12". The report has the whole path."""
    return f"{site.cell} line {site.line}" if site.cell else os.path.basename(str(site))


def wrapped(code: str, width: int) -> list[str]:
    """Wrap a line of code. It has few spaces, so it may also break at a bracket or a dot."""
    lines = [""]
    for run in re.split(r"(?<= )|(?<=\w\()(?=[a-z]\w)|(?<=\))(?=\.)", code):
        is_long = len(run.rstrip()) > width
        for piece in (
            re.split(r"(?<=[(\[,=/])(?![)\]])|(?<=[\w\])]{2})(?=\.\D)", run) if is_long else [run]
        ):
            if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return lines


def chain(calls: int, colour: str, link: str) -> str:
    """Return numbered cells, one for each call of a network that feeds itself."""
    numbers = [*map(str, range(1, calls + 1))] if calls <= 4 else ["1", "2", "3", "…", str(calls)]
    cells = []
    for number in numbers:
        size = {"width": 11 + 8 * len(number), "height": 20, "fixedsize": "true"}
        boxed = {"border": int(number != "…"), "color": colour, **size}
        cells.append(cell(font(number, colour, bold=True), **boxed))
    return cell(table([row(link, colour).join(cells)]))


def grid(shape: tuple[int, ...], colour: str) -> list[str]:
    """Return a picture of a small shape, with a square for each of its numbers."""
    if len(shape) not in (1, 2) or not 0 < min(shape) <= max(shape) <= 16:
        return []
    rows, columns = (1, *shape)[-2:]
    square = cell("", bgcolor=colour, width=6, height=6, fixedsize="true")
    size = {"fixedsize": "true", "width": 7 * columns + 1, "height": 7 * rows + 1}
    return [cell(table([square * columns] * rows, 1, 0, size))]


def evidence(rows: tuple[tuple[str, ...], ...], color: str, heading: str) -> list[str]:
    """Return a finding's rows of numbers as a small table. The first row has the headings."""
    lines = []
    for number, texts in enumerate(rows):
        fonts = (font(f"   {t}", color if number else heading, not number, size=10) for t in texts)
        lines.append("".join(cell(text, align="right") for text in fonts))
    return [cell(table(lines, padding=3, attrs={"bgcolor": "white"}))] if rows else []
