"""`watch`, and the report that it fills."""

import html
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from autograd_clinic import drawing
from autograd_clinic.drawing.picture import Picture, run_dot
from autograd_clinic.facts.recording import Recording
from autograd_clinic.recorder import Recorder
from autograd_clinic.rules import apply_rules
from autograd_clinic.rules.findings import Finding, Observation

MOST_MARKS = 3


class Report:
    """What `watch` saw. Print it, show it in a notebook, or read `findings` and `graph()`."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._judged_at: object = None
        self._verdict: tuple[list[Observation], list[str]] = [], []

    @property
    def findings(self) -> list[Finding]:
        """Root causes, the most basic first."""
        return [found.finding() for found in self._judge()[0]]

    def graph(self) -> Picture:
        """The backward pass of the first finding, or else the last one, with its faults marked."""
        diagram = self._diagram()
        return Picture(run_dot(drawing.to_dot(diagram)), drawing.describe(diagram))

    def __str__(self) -> str:
        def fill(text: str) -> str:
            return textwrap.fill(
                text, 96, initial_indent="   ", subsequent_indent="   ", break_on_hyphens=False
            )

        blocks = [
            "\n".join([f"{number}. {_heading(finding)}", *map(fill, _paragraphs(finding))])
            for number, finding in enumerate(self.findings, 1)
        ]
        return "\n\n".join([*(blocks or ["No findings."]), self._coverage()])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        items = "".join(
            f"<li><b>{_heading(finding)}</b><br>"
            f"{'<br>'.join(map(_html, _paragraphs(finding)))}</li>"
            for finding in self.findings
        )
        body = f"<ol>{items}</ol>" if items else "<p><b>No findings.</b></p>"
        return f"{body}<p>{_html(self._coverage())}</p>"

    def _as_json(self) -> dict[str, Any]:
        return {
            "findings": [
                {
                    "kind": finding.kind,
                    "level": finding.level,
                    "file": finding.file,
                    "line": finding.line,
                    "message": " ".join(_paragraphs(finding)[:-2]),
                    "fix": finding.fix,
                    "lesson": finding.lesson,
                }
                for finding in self.findings
            ]
        }

    def _judge(self) -> tuple[list[Observation], list[str]]:
        """The rules run again only if the report was read before the recording was over."""
        recording = self._recording
        moment = recording.pass_count, recording.step_count, recording.is_over
        if moment != self._judged_at:
            self._judged_at, self._verdict = moment, apply_rules(recording)
        return self._verdict

    def _coverage(self) -> str:
        recording = self._recording
        passes = f"{recording.pass_count} backward pass{'es' * (recording.pass_count != 1)}"
        steps = f"{recording.step_count} optimizer step{'s' * (recording.step_count != 1)}"
        text = f"Saw {passes} and {steps}. Code that did not run was not checked."
        if not recording.pass_count:
            text = "Saw no backward pass, so there was little to check."
        if recording.blind_spots:
            text += f" Could not see: {'; '.join(sorted(recording.blind_spots)[:5])}."
        if failed := self._judge()[1]:
            text += f" These checks failed, which is a bug in the diagnosis: {', '.join(failed)}."
        return text

    def _diagram(self) -> drawing.Diagram:
        found, _ = self._judge()
        if found:
            backward = found[0].backward
        elif self._recording.passes:
            backward = self._recording.passes[-1]
        else:
            raise ValueError("There is no graph to draw: no backward pass ran inside `watch()`.")
        here = [f for f in found if f.backward is backward][:MOST_MARKS]
        marks = [(f.site, replace(mark, weights=f.weights)) for f in here for mark in f.marks[:3]]
        return drawing.fold_into_boxes(backward, marks)


@contextmanager
def watch() -> Iterator[Report]:
    """Record the PyTorch code in a `with` block. A few updates are enough.

    An exception from the block goes on unchanged, after the diagnosis is printed to stderr.
    """
    recorder = Recorder()
    report = Report(recorder.recording)
    try:
        with recorder.running():
            yield report
    except Exception:
        with suppress(Exception):  # nothing may replace the user's exception
            print(f"autograd_clinic:\n{report}", file=sys.stderr)
        raise


def _heading(finding: Finding) -> str:
    return f"{finding.kind} ({finding.level})"


def _paragraphs(finding: Finding) -> list[str]:
    return [
        finding.message,
        *(f"As a result: {consequence.message}" for consequence in finding.consequences),
        f"Fix: {finding.fix}",
        f"Lesson: {finding.lesson}",
    ]


def _html(text: str) -> str:
    # Jupyter would typeset whatever stands between two dollar signs.
    escaped = html.escape(text).replace("$", "<span>$</span>")
    return re.sub("`([^`]*)`", r"<code>\1</code>", escaped)
