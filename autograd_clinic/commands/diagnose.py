"""Run a script, and name the line that keeps it from learning.

Exit status: 1 with findings, 0 with none, and 2 if it could not judge.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from types import CodeType

from autograd_clinic import drawing
from autograd_clinic.commands import CommandError
from autograd_clinic.commands.script import run_script
from autograd_clinic.drawing.picture import GraphvizError, run_dot
from autograd_clinic.report import Report

DEFAULT_STEPS, DEFAULT_SECONDS = 200, 30.0
GRAPH_FORMATS = (".png", ".svg", ".pdf", ".dot")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the findings as JSON")
    parser.add_argument(
        "--graph",
        metavar="FILE",
        type=Path,
        help=f"draw the marked graph ({', '.join(GRAPH_FORMATS)})",
    )
    parser.add_argument(
        "--steps",
        metavar="N",
        type=int,
        help=f"stop after N optimizer steps (default: {DEFAULT_STEPS}, or {DEFAULT_SECONDS:g} s)",
    )
    parser.add_argument("script", metavar="SCRIPT", help="a Python file")
    parser.add_argument(
        "args", metavar="ARGS", nargs=argparse.REMAINDER, help="passed to the script"
    ).required = False


def run(options: argparse.Namespace) -> int:
    if options.steps is not None and options.steps < 1:
        raise CommandError(f"--steps must be at least 1, not {options.steps}")
    if options.graph and options.graph.suffix.lower() not in GRAPH_FORMATS:
        raise CommandError(f"--graph {options.graph} must end in {', '.join(GRAPH_FORMATS)}")
    code = _compile(options.script)
    # Resolved now, because the script may change the working directory.
    json_path, graph_path = (
        _output(path, options.script) for path in (options.json, options.graph)
    )

    seconds = DEFAULT_SECONDS if options.steps is None else None
    outcome = run_script(
        code, [options.script, *options.args], options.steps or DEFAULT_STEPS, seconds
    )
    report = Report(outcome.recording)
    findings = report.findings
    print(_printable(f"\n{report}\n{outcome.ending}"))
    if json_path:
        _write(json_path, (json.dumps(report._as_json(), indent=2) + "\n").encode())
    if graph_path:
        _draw(report, graph_path)
    if findings:
        return 1
    if outcome.crashed:
        raise CommandError("could not judge: the script failed, and no finding explains why")
    if not outcome.recording.pass_count:
        raise CommandError(
            "could not judge: no backward pass ran. If training starts late, pass --steps, "
            "which lifts the time limit"
        )
    return 0


def _compile(script: str) -> CodeType:
    if script.endswith(".ipynb"):
        raise CommandError(
            f"{script} is a notebook: use `%load_ext autograd_clinic` and `%%diagnose` in it"
        )
    try:
        # From bytes, so that Python itself deals with a byte-order mark and a coding line.
        return compile(
            Path(script).read_bytes(), os.path.abspath(script), "exec", dont_inherit=True
        )
    except OSError as error:
        raise CommandError(f"cannot read {script}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        if "null bytes" in str(error):
            raise CommandError(f"{script} is not UTF-8 text: save it as UTF-8") from None
        line = f":{error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise CommandError(f"{script}{line}: syntax error: {error.args[0]}") from None


def _output(path: Path | None, script: str) -> Path | None:
    if path is None:
        return None
    if path.suffix.lower() == ".py" or (path.exists() and path.samefile(script)):
        raise CommandError(f"will not write over {path}, which looks like your code")
    if path.is_dir():
        raise CommandError(f"cannot write {path}: it is a folder")
    if not path.absolute().parent.is_dir():
        raise CommandError(f"cannot write {path}: there is no folder {path.parent}")
    return path.absolute()


def _write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None


def _draw(report: Report, path: Path) -> None:
    """The findings matter more than the picture, so a failure here leaves the exit status alone."""
    try:
        source, file_format = drawing.to_dot(report._diagram()), path.suffix.lower()[1:]
        _write(path, source.encode() if file_format == "dot" else run_dot(source, file_format))
    except (GraphvizError, ValueError) as error:
        print(f"autograd-clinic: did not write {path.name}. {error}", file=sys.stderr)


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
