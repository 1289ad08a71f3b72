"""Writes the files of `--json`, `--graph`, `--html` and `--csv`.

An output may replace an earlier output of the same sort, and never any other file of the user's.
"""

import argparse
import io
import itertools
import json
import os
from collections.abc import Callable
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from autograd_clinic.commands import CommandError
from autograd_clinic.diagnosis.drawing.picture import SOURCE_SUFFIXES, run_dot
from autograd_clinic.diagnosis.drawing.render import LEGEND
from autograd_clinic.diagnosis.report.page import GENERATOR_TAG
from autograd_clinic.diagnosis.report.summary import FINDING_FIELDS, Summary

GRAPH_FORMATS = (".png", ".svg", ".pdf", ".dot")
# Written into a PNG or a PDF, so that a later run knows it. The other formats hold the legend.
SIGNATURE = "A marked graph by autograd-clinic"


def check_all(options: argparse.Namespace) -> None:
    """Refuse a bad output file now, so that the user does not wait for a run in vain."""
    paths = {name: path for name in IS_OURS if (path := getattr(options, name, None))}
    for first, second in itertools.combinations(paths, 2):
        # Case is ignored, as the disks of Windows and macOS ignore it.
        if len({os.path.realpath(paths[name]).casefold() for name in (first, second)}) == 1:
            raise CommandError(f"--{first} and --{second} both name {paths[second]}")
    for name, path in paths.items():
        check(name, path)


def check(option: str, path: Path) -> None:
    """Raise `CommandError` unless the output of `--option` may be written to `path`."""
    if option == "graph" and path.suffix.lower() not in GRAPH_FORMATS:
        raise CommandError(f"--graph {path} must end in {', '.join(GRAPH_FORMATS)}")
    if path.suffix.lower() in SOURCE_SUFFIXES:
        raise CommandError(f"will not write over {path}, which looks like your code")
    if path.is_dir():
        raise CommandError(f"cannot write {path}: it is a folder")
    if not path.absolute().parent.is_dir():
        raise CommandError(f"cannot write {path}: there is no folder {path.parent}")
    try:
        content = path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    if content and not IS_OURS[option](content):
        sort = "marked graph" if option == "graph" else "report"
        raise CommandError(f"will not write over {path}, which holds something other than a {sort}")


def write(option: str, path: Path, content: bytes) -> None:
    check(option, path)  # again, because the file may have appeared during the run
    try:
        path.write_bytes(content)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None


def write_json(path: Path, data: object) -> None:
    write("json", path, f"{json.dumps(data, indent=2)}\n".encode())


def render_graph(source: str, suffix: str) -> bytes:
    """Turn Graphviz source into a file's content, in a form that `check` will know as ours."""
    file_format = suffix.lower().removeprefix(".")
    if file_format == "dot":
        return source.encode(errors="replace")
    content = run_dot(source, file_format)
    if file_format == "png":
        text, file = PngInfo(), io.BytesIO()
        text.add_text("Comment", SIGNATURE)
        Image.open(io.BytesIO(content)).save(file, "png", pnginfo=text)
        return file.getvalue()
    return content + f"%{SIGNATURE}\n".encode() if file_format == "pdf" else content


def _is_our_json(content: bytes) -> bool:
    try:
        data = json.loads(content)
        if set(data) == {"rungs", "failed", "conclusion", "lesson"}:
            return True
        is_ours = set(data) <= set(Summary().as_json_dict()) and isinstance(data["findings"], list)
        return is_ours and all(set(f) - {"cell"} == set(FINDING_FIELDS) for f in data["findings"])
    except (ValueError, LookupError, TypeError):
        return False


def _is_our_graph(content: bytes) -> bool:
    is_a_picture = content.startswith((b"\x89PNG", b"<?xml", b"%PDF", b"digraph"))
    return is_a_picture and (SIGNATURE.encode() in content or LEGEND[:40].encode() in content)


IS_OURS: dict[str, Callable[[bytes], bool]] = {
    "json": _is_our_json,
    "graph": _is_our_graph,
    "csv": lambda content: b'"student","exercises passed"' in content[:40],
    "html": lambda content: GENERATOR_TAG.encode() in content[:200],
}
