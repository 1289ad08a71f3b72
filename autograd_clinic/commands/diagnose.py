"""Run a script, a module or a notebook, and name the line that keeps it from learning.

With no limit given, it stops after 200 optimizer steps or 30 s after the first one, and waits 180 s
for that. What the program writes goes to a scratch folder, so your files stay as they are.

Exit status: 1 with findings, 0 with none, and 2 if it could not judge.
"""

import argparse
import importlib.util
import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any

from autograd_clinic.commands import CommandError, limits, notebook, outputs
from autograd_clinic.commands.interpreter import choose_python
from autograd_clinic.commands.supervision.status_dir import Settings
from autograd_clinic.commands.supervision.supervisor import Clock, Program, RunResult, supervise
from autograd_clinic.commands.terminal import print_notice, print_report
from autograd_clinic.diagnosis.drawing.picture import GraphvizError, Picture, run_dot
from autograd_clinic.diagnosis.report.page import render_page
from autograd_clinic.diagnosis.report.summary import Summary, merge

# One of these after the script's name was probably meant for us.
OWN_OPTIONS = (
    "--json", "--graph", "--html", "--steps", "--seconds", "--accept", "--loss", "--python",
    "--allow-writes",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    formats = ", ".join(outputs.GRAPH_FORMATS)
    add("--json", metavar="FILE", type=Path, help="write the findings as JSON")
    add("--graph", metavar="FILE", type=Path, help=f"draw the marked graph ({formats})")
    add("--html", metavar="FILE", type=Path, help="write the whole report as one page")
    limits.add_shared_arguments(parser)
    add("-m", dest="is_module", action="store_true", help="SCRIPT is a module, as for `python -m`")
    add("--python", metavar="PATH", help="the Python to run it under; by default your terminal's")
    add(
        "--allow-writes",
        metavar="DIR",
        type=Path,
        action="append",
        default=[],
        help="let it write to this folder for real; may be repeated",
    )
    # Unlike a second positional argument, `PARSER` keeps a `--` that is meant for the script.
    what = "a Python file or a notebook, and then its own arguments"
    add("command_line", metavar="SCRIPT", nargs=argparse.PARSER, help=what)


def run(options: argparse.Namespace) -> int:
    limits.check_shared_arguments(options)
    if options.loss and not (options.graph or options.html):
        raise CommandError("--loss chooses what --graph draws, so it needs --graph FILE")
    words = options.command_line
    script, *arguments = words[1:] if words[0] == "--" else words
    program = _program(script, arguments, options)
    _check_outputs(options)
    for argument in arguments:
        if (name := argument.partition("=")[0]) in OWN_OPTIONS:
            print_notice(f"{name} comes after {script}, so it goes to the script, not to diagnose")

    has_default_limits = options.steps is None and options.seconds is None
    steps = limits.DEFAULT_STEPS if has_default_limits else options.steps
    settings = Settings(steps, options.accept, bool(options.graph or options.html), options.loss)
    clock = Clock(options.seconds, has_default_limits)
    result = supervise(program, settings, clock)

    summary = _summarise(result, clock)
    print_report("\n".join(["", summary.as_text(), result.ending, *result.notes]))
    if options.json:
        outputs.write(
            "json", options.json, f"{json.dumps(summary.as_json_dict(), indent=2)}\n".encode()
        )
    # Of several processes, draw the first that has a picture, and a finding if any has.
    drawn = max(
        result.reports,
        key=lambda report: (bool(report["pictures"]), bool(report["summary"]["findings"])),
        default={"pictures": [], "why_no_picture": "No backward pass ran."},
    )
    if options.graph:
        _write_graph(drawn, options.graph)
    if options.html:
        _write_page(drawn, summary, result.ending, Path(script).name, options.html)
    if summary.findings:
        return 1
    if summary.could_not_judge and not sys.stdout.isatty():
        print_notice(f"could not judge: {summary.could_not_judge}")
    return 2 if summary.could_not_judge else 0


def _check_outputs(options: argparse.Namespace) -> None:
    """Refuse a bad output file now, so that the user does not wait for a run in vain."""
    paths = {name: path for name in outputs.IS_OURS if (path := getattr(options, name))}
    for first, second in itertools.combinations(paths, 2):
        # Case is ignored, as the disks of Windows and macOS ignore it.
        if len({os.path.realpath(paths[name]).casefold() for name in (first, second)}) == 1:
            raise CommandError(f"--{first} and --{second} both name {paths[second]}")
    for name, path in paths.items():
        outputs.check(name, path)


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


def _summarise(result: RunResult, clock: Clock) -> Summary:
    """Merge the processes' reports, and say why the run could not be judged, if it could not."""
    summary = merge([Summary.from_data(report["summary"]) for report in result.reports])
    summary.backward_passes = sum(status.passes for status in result.statuses)
    summary.optimizer_steps = sum(status.steps for status in result.statuses)
    if any(status.has_unreported for status in result.statuses):
        summary.blind_spots.append(
            "the last backward passes, because the process ended without notice"
        )
    summary.could_not_judge = summary.could_not_judge or _why_not_judged(summary, result, clock)
    return summary


def _why_not_judged(summary: Summary, result: RunResult, clock: Clock) -> str:
    """Say why the way that the run ended keeps it from being judged, if it does."""
    if result.failed:
        return (
            "the script failed, and no finding explains why. Check that it runs under `python`. "
            "If it fails only here, because a write was refused, pass --allow-writes DIR."
        )
    if result.was_cut_short and not summary.optimizer_steps:
        more_time = "Give it more time with --seconds, or shorten the warm-up."
        if not summary.backward_passes:
            return f"no backward pass ran before the script was stopped. {more_time}"
        if clock.has_run_out:
            return f"the time ran out before the first optimizer step. {more_time}"
    if not summary.judged_passes:
        return (
            "no backward pass ran, and the script has ended. Check that it trains with these "
            "arguments, and that any warm-up is shorter than the run."
        )
    return ""


def _write_graph(report: dict[str, Any], path: Path) -> None:
    """Write the first picture. A failure leaves the exit status alone: the findings matter more."""
    try:
        if not report["pictures"]:
            raise CommandError(report["why_no_picture"])
        source, _ = report["pictures"][0]
        outputs.write("graph", path, outputs.render_graph(source, path.suffix))
    except (GraphvizError, CommandError) as error:
        print_notice(f"did not write {path.name}. {error}")


def _write_page(
    report: dict[str, Any], summary: Summary, ending: str, script: str, path: Path
) -> None:
    pictures, notes = [], [ending]
    try:
        pictures += [Picture(run_dot(source), words) for source, words in report["pictures"]]
    except GraphvizError as error:
        notes.append(f"There is no picture. {error}")
    outputs.write(
        "html", path, render_page(summary, script, pictures, notes).encode(errors="replace")
    )
