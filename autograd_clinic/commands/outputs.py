"""Writes the JSON, the picture and the page, and never over a file that holds anything else."""

import io
import itertools
import json
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from autograd_clinic.commands import CommandError
from autograd_clinic.drawing.dot import LEGEND
from autograd_clinic.drawing.picture import SOURCE_SUFFIXES, run_dot
from autograd_clinic.report.page import GENERATOR
from autograd_clinic.report.summary import FINDING_FIELDS, Summary

# How each format starts. A picture of ours also holds `SIGNATURE`, or the legend as text.
GRAPH_FORMATS = {".png": b"\x89PNG", ".svg": b"<?xml", ".pdf": b"%PDF", ".dot": b"digraph"}
SIGNATURE = "A marked graph by autograd-clinic"


def json_path(path: Path) -> Path:
    content = _content(path)
    if content and not _is_a_report(content):
        raise CommandError(f"will not write over {path}, which holds something other than a report")
    return path


def graph_path(path: Path) -> Path:
    """Where to write. An unsigned picture may be ours from an old release, so the run goes on."""
    if path.suffix.lower() not in GRAPH_FORMATS:
        raise CommandError(f"--graph {path} must end in {', '.join(GRAPH_FORMATS)}")
    if (content := _content(path)) and not content.startswith(GRAPH_FORMATS[path.suffix.lower()]):
        raise CommandError(f"will not write over {path}, which holds something other than a graph")
    others = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(p for p in itertools.chain([path], others) if _is_ours_or_empty(_content(p)))


def html_path(path: Path) -> Path:
    if (content := _content(path)) and GENERATOR.encode() not in content[:200]:
        raise CommandError(f"will not write over {path}, which holds something other than a report")
    return path


def write_html(text: str, path: Path) -> None:
    _write(html_path(path), text.encode(errors="replace"))


def write_json(summary: Summary, path: Path) -> None:
    _write(json_path(path), (json.dumps(summary.as_json(), indent=2) + "\n").encode())


def write_graph(source: str, path: Path) -> Path:
    path, file_format = graph_path(path), path.suffix.lower()[1:]
    content = (
        source.encode(errors="replace") if file_format == "dot" else run_dot(source, file_format)
    )
    if file_format == "png":
        text, file = PngInfo(), io.BytesIO()
        text.add_text("Comment", SIGNATURE)
        Image.open(io.BytesIO(content)).save(file, "png", pnginfo=text)
        content = file.getvalue()
    elif file_format == "pdf":
        content += f"%{SIGNATURE}\n".encode()
    _write(path, content)
    return path


def _content(path: Path) -> bytes:
    if path.suffix.lower() in SOURCE_SUFFIXES:
        raise CommandError(f"will not write over {path}, which looks like your code")
    if path.is_dir():
        raise CommandError(f"cannot write {path}: it is a folder")
    if not path.absolute().parent.is_dir():
        raise CommandError(f"cannot write {path}: there is no folder {path.parent}")
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None


def _is_a_report(content: bytes) -> bool:
    try:
        data = json.loads(content)
        is_ours = set(data) <= set(Summary().as_json()) and isinstance(data["findings"], list)
        return is_ours and all(set(f) - {"cell"} == set(FINDING_FIELDS) for f in data["findings"])
    except (ValueError, LookupError, TypeError):
        return False


def _is_ours_or_empty(content: bytes) -> bool:
    return not content or SIGNATURE.encode() in content or LEGEND[:40].encode() in content


def _write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
