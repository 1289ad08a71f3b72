"""Run a script unchanged on a ladder of tiny tasks, and say which ability its agent lacks.

Each task has the spaces and the API of the script's own environment. Nothing that the script writes
is kept.

Exit status: 0 if every rung passes, 1 if one fails, and 2 if it cannot tell.
"""

import argparse
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from autograd_clinic.commands import limits, outputs, program
from autograd_clinic.commands.supervision.status_dir import PROBE_LOG, Settings
from autograd_clinic.commands.supervision.supervisor import Clock, Program, interrupts, started
from autograd_clinic.commands.terminal import print_notice, print_report
from autograd_clinic.diagnosis.report.page import whole_page
from autograd_clinic.probes.ladder import Ladder
from autograd_clinic.probes.results import ProbeReport
from autograd_clinic.probes.tasks import RUNGS
from autograd_clinic.probes.trial import Trial

SECONDS, POLL_SECONDS, PROGRESS_SECONDS = 25.0, 0.1, 5.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", metavar="FILE", type=Path, help="write the ladder as JSON")
    add("--html", metavar="FILE", type=Path, help="write the ladder as one page")
    add("--seconds", metavar="S", type=float, default=SECONDS, help="the limit for each run")
    program.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    limits.check_seconds(options.seconds)
    script = program.program_of(options)
    outputs.check_all(options)
    ladder = _climb(script, options.seconds)
    report = ProbeReport(ladder, f"Give it more with --seconds {4 * options.seconds:g}")
    print_report(str(report))
    if options.json:
        outputs.write_json(options.json, report._as_json_dict())
    if options.html:
        page = whole_page(f"Probes of {script.name}", [report._repr_html_()])
        outputs.write("html", options.html, page.encode(errors="replace"))
    return 1 if ladder.first_failed else 0 if ladder.has_passed else 2


class _Run(ExitStack):
    """One trial, in a process and a scratch folder of its own."""

    def __init__(self, script: Program, trial: Trial, seconds: float) -> None:
        super().__init__()
        self.trial, self.clock = trial, Clock(seconds, has_default_limits=False)
        settings = Settings(probe=(RUNGS.index(trial.rung), *trial.variant))
        self.running = self.enter_context(started(script, settings, is_quiet=True))

    def has_ended(self, ladder: Ladder) -> bool:
        (child, status_dir, processes, _), trial = self.running, self.trial
        status = child.poll()
        self.clock.tick(status_dir.statuses().get(child.pid), 0)
        processes.note_children()
        with suppress(FileNotFoundError), open(status_dir.folder / PROBE_LOG, "rb") as log:
            log.seek(len(trial.log))
            trial.log += log.read()
        if status:
            errors = (status_dir.folder / "stderr").read_text(errors="replace").strip()
            trial.ending, trial.error = "error", errors.rpartition("\n")[2] or f"status {status}"
        elif status == 0 or self.clock.has_run_out:
            trial.ending = "script" if status == 0 else "time"
        if ladder.judge(trial):
            trial.ending = trial.ending or "decided"
        return bool(trial.ending)


def _climb(script: Program, seconds: float) -> Ladder:
    ladder, runs, next_progress = Ladder(), list[_Run](), time.monotonic() + 2
    with interrupts() as interrupted, ExitStack() as all_runs:
        while not interrupted.is_set():
            while len(runs) < limits.cores() and (trial := ladder.next_trial()):
                runs.append(all_runs.enter_context(_Run(script, trial, seconds)))
            if not runs:
                break
            time.sleep(POLL_SECONDS)
            for ended in [one for one in runs if one.has_ended(ladder)]:
                runs.remove(ended)
                ended.close()
            if runs and time.monotonic() > next_progress:
                next_progress = time.monotonic() + PROGRESS_SECONDS
                states = (f"{one.trial.rung.name} ({one.trial.updates} updates)" for one in runs)
                print_notice(f"running {', '.join(states)}. Ctrl+C gives the ladder so far.")
    for one in runs:
        one.trial.ending = "interrupt"
    return ladder
