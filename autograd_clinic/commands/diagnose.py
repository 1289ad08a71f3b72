"""Run a script, a module or a notebook, and name the line that keeps it from learning.

With no limit given, it stops after 200 optimizer steps or 30 s after the first one, and waits 180 s
for that. What the program writes goes to a scratch folder, so your files stay as they are.

Exit status: 1 with findings, 0 with none, and 2 if it could not judge.
"""

import argparse
import importlib.util
import itertools
import os
import sys
from pathlib import Path
from typing import Any

from autograd_clinic.commands import CommandError, limits, notebook, outputs
from autograd_clinic.commands.interpreter import choose_python
from autograd_clinic.commands.supervision.channel import Settings
from autograd_clinic.commands.supervision.supervisor import Clock, Outcome, Program, supervise
from autograd_clinic.commands.terminal import say, tell
from autograd_clinic.drawing.picture import GraphvizError, Picture, run_dot
from autograd_clinic.report.page import page
from autograd_clinic.report.summary import Summary, merge

OWN_OPTIONS = (
    "--json",
    "--graph",
    "--html",
    "--steps",
    "--seconds",
    "--accept",
    "--loss",
    "--python",
    "--allow-writes",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the findings as JSON")
    parser.add_argument(
        "--graph",
        metavar="FILE",
        type=Path,
        help=f"draw the marked graph ({', '.join(outputs.GRAPH_FORMATS)})",
    )
    parser.add_argument(
        "--html",
        metavar="FILE",
        type=Path,
        help="write the findings, pictures and vital signs as one page",
    )
    limits.add_shared_arguments(parser)
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="SCRIPT is a module, as for `python -m`"
    )
    parser.add_argument(
        "--python", metavar="PATH", help="the Python to run it under; by default your terminal's"
    )
    parser.add_argument(
        "--allow-writes",
        metavar="DIR",
        type=Path,
        action="append",
        default=[],
        help="let it write to this folder for real; may be repeated",
    )
    # Unlike a second positional argument, this keeps a `--` that is meant for the script.
    parser.add_argument(
        "words",
        metavar="SCRIPT",
        nargs=argparse.PARSER,
        help="a Python file or a notebook, and then its own arguments",
    )


def run(options: argparse.Namespace) -> int:
    limits.check_shared_arguments(options)
    if options.loss and not (options.graph or options.html):
        raise CommandError("--loss chooses what --graph draws, so it needs --graph FILE")
    script, *arguments = options.words[1:] if options.words[0] == "--" else options.words
    program = _program(script, arguments, options)
    _check_outputs(options)
    for argument in arguments:
        if (name := argument.partition("=")[0]) in OWN_OPTIONS:
            tell(f"{name} comes after {script}, so it goes to the script, not to diagnose")

    has_default_limits = options.steps is None and options.seconds is None
    steps = limits.DEFAULT_STEPS if has_default_limits else options.steps
    settings = Settings(steps, options.accept, bool(options.graph or options.html), options.loss)
    clock = Clock(options.seconds, has_default_limits)
    outcome = supervise(program, settings, clock)

    summary = _summarise(outcome, clock)
    say("\n".join(["", summary.as_text(), outcome.ending, *outcome.notes]))
    if options.json:
        outputs.write_json(summary, options.json)
    if options.graph:
        _draw(outcome, options.graph)
    if options.html:
        _write_page(outcome, summary, Path(script).name, options.html)
    if summary.findings:
        return 1
    if summary.obstacle and not sys.stdout.isatty():
        tell(f"could not judge: {summary.obstacle}")
    return 2 if summary.obstacle else 0


def _check_outputs(options: argparse.Namespace) -> None:
    """Refuse a bad name before the run. Each is checked again when it is written."""
    checks = {"json": outputs.json_path, "graph": outputs.graph_path, "html": outputs.html_path}
    paths = {name: path for name in checks if (path := getattr(options, name))}
    for first, second in itertools.combinations(paths, 2):
        # Case is ignored, as the disks of Windows and macOS ignore it.
        if len({os.path.realpath(paths[name]).casefold() for name in (first, second)}) == 1:
            raise CommandError(f"--{first} and --{second} both name {paths[second]}")
    for name, path in paths.items():
        checks[name](path)


def _program(script: str, arguments: list[str], options: argparse.Namespace) -> Program:
    for allowed in options.allow_writes:
        if not allowed.is_dir():
            raise CommandError(f"--allow-writes: there is no folder {allowed}")
    folder, file = Path.cwd(), None
    if options.is_module:
        if script.endswith(".py") or not all(part for part in script.split(".")) or "/" in script:
            raise CommandError(f"-m takes a module's name, such as package.train, not {script}")
        source, arguments = f"import {script}", ["-m", script, *arguments]
    elif script.lower().endswith(".ipynb"):
        cells = [cell for _, cell, _ in notebook.code_cells(Path(script))]
        source, folder = "\n".join(["import IPython", *cells]), Path(script).absolute().parent
        arguments = ["-m", notebook.__name__, os.path.abspath(script), *arguments]
    else:
        source, file = _source_of(script), script
    python = choose_python(options.python, source)
    return Program(python, folder, file, arguments, options.allow_writes)


def _source_of(script: str) -> str:
    try:
        # From bytes, so that Python itself deals with a byte-order mark and a coding line.
        compile(content := Path(script).read_bytes(), script, "exec", dont_inherit=True)
    except OSError as error:
        raise CommandError(f"cannot read {script}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        if "null bytes" in str(error):
            raise CommandError(f"{script} is not UTF-8 text: save it as UTF-8") from None
        line = f":{error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise CommandError(f"{script}{line}: syntax error: {error.args[0]}") from None
    return importlib.util.decode_source(content)


def _summarise(outcome: Outcome, clock: Clock) -> Summary:
    summary = merge([Summary.from_data(report["summary"]) for report in outcome.reports])
    summary.passes = sum(status.passes for status in outcome.statuses)
    summary.steps = sum(status.steps for status in outcome.statuses)
    if any(status.has_news for status in outcome.statuses):
        summary.unseen.append("the last backward passes, because the process ended without notice")
    more_time = "Give it more time with --seconds, or shorten the warm-up."
    if outcome.failed and not summary.obstacle:
        summary.obstacle = (
            "the script failed, and no finding explains why. Check that it runs under `python`. "
            "If it fails only here, because a write was refused, pass --allow-writes DIR."
        )
    elif outcome.was_cut_short and not summary.obstacle and not summary.steps:
        if not summary.passes:
            summary.obstacle = f"no backward pass ran before the script was stopped. {more_time}"
        elif clock.has_run_out:
            summary.obstacle = f"the time ran out before the first optimizer step. {more_time}"
    if not (summary.obstacle or summary.judged):
        summary.obstacle = (
            "no backward pass ran, and the script has ended. Check that it trains with these "
            "arguments, and that any warm-up is shorter than the run."
        )
    return summary


def _draw(outcome: Outcome, path: Path) -> None:
    """The findings matter more than the picture, so a failure here leaves the exit status alone."""
    reports = sorted(outcome.reports, key=_least_to_show)
    try:
        if not (reports and reports[0]["dot"]):
            raise CommandError(reports[0]["no_dot"] if reports else "No backward pass ran.")
        if (written := outputs.write_graph(reports[0]["dot"], path)) != path:
            tell(f"{path} holds another picture, so the graph is in {written}")
    except (GraphvizError, CommandError) as error:
        tell(f"did not write {path.name}. {error}")


def _write_page(outcome: Outcome, summary: Summary, title: str, path: Path) -> None:
    reports = sorted(outcome.reports, key=_least_to_show)
    drawings = reports[0]["pictures"] if reports else []
    pictures, notes = [], [outcome.ending]
    try:
        pictures += [Picture(run_dot(source), words) for source, words in drawings]
    except GraphvizError as error:
        notes.append(f"There is no picture. {error}")
    outputs.write_html(page(summary, title, pictures, notes), path)


def _least_to_show(report: dict[str, Any]) -> tuple[bool, bool]:
    return not report["dot"], not report["summary"]["findings"]
