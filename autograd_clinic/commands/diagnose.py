"""Run a script, a module or a notebook, and name the line that keeps it from learning.

With no limit given, it stops after 200 optimizer steps or 30 s after the first one, and waits 180 s
for that. When it cuts a run short, it puts back the files that the run changed.

Exit status: 1 with findings, 0 with none, and 2 if it could not judge.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from autograd_clinic.commands import CommandError, limits, notebook, outputs
from autograd_clinic.commands.supervision.channel import Settings
from autograd_clinic.commands.supervision.supervisor import Clock, Outcome, supervise
from autograd_clinic.drawing.picture import GraphvizError, Picture, run_dot
from autograd_clinic.report.page import page
from autograd_clinic.report.summary import Summary, merge

OWN_OPTIONS = ("--json", "--graph", "--html", "--steps", "--seconds", "--accept", "--loss")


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
    parser.add_argument("script", metavar="SCRIPT", help="a Python file or a notebook")
    parser.add_argument(
        "args", metavar="ARGS", nargs=argparse.REMAINDER, help="passed to the script"
    ).required = False


def run(options: argparse.Namespace) -> int:
    limits.check_shared_arguments(options)
    if options.loss and not (options.graph or options.html):
        raise CommandError("--loss chooses what --graph draws, so it needs --graph FILE")
    arguments, folder = _program(options.script, options.is_module)
    # Checked before the run to save its time, and again after it, when the script may own them.
    if options.json:
        outputs.json_path(options.json)
    if options.graph:
        outputs.graph_path(options.graph)
    if options.html:
        outputs.html_path(options.html)
        if options.html.resolve() in (
            path.resolve() for path in (options.json, options.graph) if path
        ):
            raise CommandError(f"--html {options.html} names a file that another option writes")
    for argument in options.args:
        if (name := argument.partition("=")[0]) in OWN_OPTIONS:
            _tell(f"{name} comes after {options.script}, so it goes to the script, not to diagnose")

    has_default_limits = options.steps is None and options.seconds is None
    steps = limits.DEFAULT_STEPS if has_default_limits else options.steps
    settings = Settings(steps, options.accept, bool(options.graph or options.html), options.loss)
    clock = Clock(options.seconds, has_default_limits)
    outcome = supervise([*arguments, *options.args], folder, settings, clock)

    summary = _summarise(outcome, clock)
    try:
        print(_printable("\n".join(["", summary.as_text(), outcome.ending, *outcome.notes])))
    finally:  # the JSON is wanted even if nobody reads the output
        if options.json:
            outputs.write_json(summary, options.json)
    if options.graph:
        _draw(outcome, options.graph)
    if options.html:
        _write_page(outcome, summary, options)
    if summary.findings:
        return 1
    if summary.obstacle and not sys.stdout.isatty():
        _tell(f"could not judge: {summary.obstacle}")
    return 2 if summary.obstacle else 0


def _program(script: str, is_module: bool) -> tuple[list[str], Path]:
    """The arguments for `python`, and the folder to run it in."""
    if is_module:
        if script.endswith(".py") or not all(part for part in script.split(".")) or "/" in script:
            raise CommandError(f"-m takes a module's name, such as package.train, not {script}")
        return ["-m", script], Path.cwd()
    if script.lower().endswith(".ipynb"):
        notebook.code_cells(Path(script))
        return ["-m", notebook.__name__, os.path.abspath(script)], Path(script).absolute().parent
    try:
        # From bytes, so that Python itself deals with a byte-order mark and a coding line.
        compile(Path(script).read_bytes(), script, "exec", dont_inherit=True)
    except OSError as error:
        raise CommandError(f"cannot read {script}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        if "null bytes" in str(error):
            raise CommandError(f"{script} is not UTF-8 text: save it as UTF-8") from None
        line = f":{error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise CommandError(f"{script}{line}: syntax error: {error.args[0]}") from None
    return ["--", script], Path.cwd()


def _summarise(outcome: Outcome, clock: Clock) -> Summary:
    summary = merge([Summary.from_data(report["summary"]) for report in outcome.reports])
    summary.passes = sum(status.passes for status in outcome.statuses)
    summary.steps = sum(status.steps for status in outcome.statuses)
    if any(status.has_news for status in outcome.statuses):
        summary.unseen.append("the last backward passes, because the process ended without notice")
    more_time = "Give it more time with --seconds, or shorten the warm-up."
    if outcome.failed and not summary.obstacle:
        summary.obstacle = (
            "the script failed, and no finding explains why. Check that it runs under `python`."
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
            _tell(f"{path} holds another picture, so the graph is in {written}")
    except (GraphvizError, CommandError) as error:
        _tell(f"did not write {path.name}. {error}")


def _write_page(outcome: Outcome, summary: Summary, options: argparse.Namespace) -> None:
    reports = sorted(outcome.reports, key=_least_to_show)
    drawings = reports[0]["pictures"] if reports else []
    pictures, notes = [], [outcome.ending]
    try:
        pictures += [Picture(run_dot(source), words) for source, words in drawings]
    except GraphvizError as error:
        notes.append(f"There is no picture. {error}")
    outputs.write_html(page(summary, Path(options.script).name, pictures, notes), options.html)


def _least_to_show(report: dict[str, Any]) -> tuple[bool, bool]:
    return not report["dot"], not report["summary"]["findings"]


def _tell(message: str) -> None:
    sys.stdout.flush()
    print(f"autograd-clinic: {message}", file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
