"""Run a script, a module or a notebook, and name the line that keeps it from learning.

With no limit given, it stops after 200 optimizer steps or 30 s after the first one, and waits 180 s
for that. What the program writes goes to a scratch folder, so your files stay as they are.

Exit status: 1 with findings, 0 with none, and 2 if it could not judge.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from autograd_clinic.commands import CommandError, limits, outputs, program
from autograd_clinic.commands.supervision.status_dir import Settings
from autograd_clinic.commands.supervision.supervisor import Clock, RunResult, supervise
from autograd_clinic.commands.terminal import print_notice, print_report
from autograd_clinic.diagnosis.drawing.picture import GraphvizError, Picture, run_dot
from autograd_clinic.diagnosis.report.page import render_page
from autograd_clinic.diagnosis.report.summary import Summary, merge

NEXT_STEP = (
    "\nNext, test the agent on probe tasks: run the same command with `probe` for `diagnose`."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    formats = ", ".join(outputs.GRAPH_FORMATS)
    add("--json", metavar="FILE", type=Path, help="write the findings as JSON")
    add("--graph", metavar="FILE", type=Path, help=f"draw the marked graph ({formats})")
    add("--html", metavar="FILE", type=Path, help="write the whole report as one page")
    limits.add_shared_arguments(parser)
    what = "let it write to this folder for real; may be repeated"
    add("--allow-writes", metavar="DIR", type=Path, action="append", default=[], help=what)
    program.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    limits.check_shared_arguments(options)
    if options.loss and not (options.graph or options.html):
        raise CommandError("--loss chooses what --graph draws, so it needs --graph FILE")
    script = program.program_of(options, options.allow_writes)
    outputs.check_all(options)

    has_default_limits = options.steps is None and options.seconds is None
    steps = limits.DEFAULT_STEPS if has_default_limits else options.steps
    settings = Settings(steps, options.accept, bool(options.graph or options.html), options.loss)
    clock = Clock(options.seconds, has_default_limits)
    result = supervise(script, settings, clock)

    summary = _summarise(result, clock)
    is_clear = not (summary.findings or summary.could_not_judge)
    next_step = [NEXT_STEP] if is_clear else []
    print_report("\n".join(["", summary.as_text(), *next_step, result.ending, *result.notes]))
    if options.json:
        outputs.write_json(options.json, summary.as_json_dict())
    # Of several processes, draw the first that has a picture, and a finding if any has.
    drawn = max(
        result.reports,
        key=lambda report: (bool(report["pictures"]), bool(report["summary"]["findings"])),
        default={"pictures": [], "why_no_picture": "No backward pass ran."},
    )
    if options.graph:
        _write_graph(drawn, options.graph)
    if options.html:
        _write_page(drawn, summary, result.ending, script.name, options.html)
    if summary.findings:
        return 1
    if summary.could_not_judge and not sys.stdout.isatty():
        print_notice(f"could not judge: {summary.could_not_judge}")
    return 2 if summary.could_not_judge else 0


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
    page = render_page(summary, script, pictures, notes)
    outputs.write("html", path, page.encode(errors="replace"))
