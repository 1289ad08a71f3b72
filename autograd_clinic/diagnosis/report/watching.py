"""`watch`, and the report that it fills."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

from ..drawing import matching, pair, render
from ..drawing.boxes import Diagram, fold_into_boxes
from ..drawing.naming import name_of_value
from ..drawing.picture import Picture
from ..facts.graph import Backward
from ..facts.marks import Mark
from ..facts.recording import Recording
from ..facts.sites import Site
from ..facts.walks import ancestors
from ..recorder import Recorder
from ..rules import apply_rules
from ..rules.findings import Detection, Finding
from .accepting import Accepted
from .summary import Summary

MAX_MARKS = 3


class Report:
    """What `watch` saw. Print it, show it in a notebook, or read `findings` and `graph()`."""

    def __init__(self, recording: Recording, accept: str | Iterable[str] = ()) -> None:
        self._recording = recording
        self._accepted = Accepted(accept)
        self._judged_at: object = None
        self._verdict: tuple[list[Detection], Summary] = [], Summary()

    @property
    def findings(self) -> list[Finding]:
        """Root causes, the most basic first. Accepted ones are left out."""
        return list(self._summary().findings)

    @property
    def judged(self) -> bool:
        """False if an empty `findings` means nothing, because the run could not be judged."""
        return bool(self.findings) or not self._summary().could_not_judge

    def graph(
        self,
        loss: str | int | None = None,
        *,
        beside: "Report | None" = None,
        notes: Mapping[str | int, str] | None = None,
    ) -> Picture:
        """Draw a backward pass with its faults marked: the first finding's, or else the largest.

        `loss` chooses another, by its variable's name or by the line of the loss or its `backward`.
        `beside` is the report on the repaired code, which is then drawn to the right of this one.
        `notes` adds red notes of your own, each on a variable, a network or a line's number.
        """
        if beside is not None and not isinstance(beside, Report):
            raise TypeError(f"`beside` takes a report from watch(), not {type(beside).__name__}.")
        diagram = self._diagram(loss, notes)
        if beside is None:
            return render.single_picture(diagram)
        return pair.side_by_side(diagram, beside._diagram_like(diagram))

    def __str__(self) -> str:
        return self._summary().as_text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._summary().as_html()

    def _summary(self) -> Summary:
        summary = self._judge()[1]
        reason = summary.could_not_judge or _why_block_not_judged(self._recording)
        return replace(summary, could_not_judge=reason)

    def _as_data(self, draw: bool, loss: str | None) -> dict[str, Any]:
        """Return the report as JSON data, for a diagnosed process to send to the command."""
        found, summary = self._judge()
        data: dict[str, Any] = {"summary": asdict(summary), "pictures": [], "why_no_picture": ""}
        if not draw:
            return data
        try:
            # First the chosen pass, and then those of the findings that it does not show.
            diagrams = [self._diagram(loss)]
            for backward in dict.fromkeys(f.backward for f in found[:MAX_MARKS]):
                if backward is not diagrams[0].backward:
                    marks = self._marks(backward)
                    diagrams.append(fold_into_boxes(backward, marks, self._recording.passes))
            data["pictures"] = [(render.to_dot(one), render.describe(one)) for one in diagrams]
        except Exception as error:
            data["why_no_picture"] = str(error)
        return data

    def _judge(self) -> tuple[list[Detection], Summary]:
        """Apply the rules, and cache the result until the recording has something new."""
        recording = self._recording
        counts = recording.total_passes, recording.total_steps
        moment = counts, recording.evidence, recording.is_over
        if moment != self._judged_at:
            results = apply_rules(recording)
            observed, failed = results.found, results.crashed
            findings = [(found, found.finding()) for found in observed]
            summary = Summary(
                findings=[finding for _, finding in findings if finding not in self._accepted],
                accepted=[finding for _, finding in findings if finding in self._accepted],
                could_not_judge=_why_not_judged(recording, failed) or results.not_judged,
                backward_passes=recording.total_passes,
                optimizer_steps=recording.total_steps,
                judged_passes=len(recording.passes),
                judged_updates=_judged_updates(recording),
                blind_spots=sorted(recording.blind_spots),
                left_out=list(recording.left_out),
                crashed_rules=failed,
                links=results.links,
                error=recording.error,
                vital_signs=results.vital_signs,
            )
            counted = [found for found, finding in findings if finding not in self._accepted]
            self._judged_at, self._verdict = moment, (counted, summary)
        return self._verdict

    def _diagram(
        self, loss: str | int | None = None, notes: Mapping[str | int, str] | None = None
    ) -> Diagram:
        found, passes = self._judge()[0], self._recording.passes
        losses = {backward.key: backward for backward in passes}
        backward: Backward | None
        if loss is not None:
            chosen = [backward for backward in passes if str(loss) in _names_of(backward)]
            if not chosen:
                known = "; ".join(dict.fromkeys(map(_label, losses.values()))) or "none"
                raise ValueError(f"There is no loss {loss!r} to draw. There are: {known}.")
            backward = next((f.backward for f in found if f.backward in chosen), chosen[-1])
        elif found:
            backward = found[0].backward
        elif passes:
            backward = max(reversed(passes), key=lambda backward: len(backward.reached))
        else:
            raise ValueError("There is no graph to draw: no backward pass ran.")
        own = [_note_on(backward, where, text) for where, text in (notes or {}).items()]
        diagram = fold_into_boxes(backward, self._marks(backward) + own, passes)
        drawn = [_label(other) for other in (backward, diagram.drawn_earlier) if other]
        others = dict.fromkeys(map(_label, losses.values())) if backward else ()
        diagram.other_losses = [label for label in others if label not in drawn]
        return diagram

    def _diagram_like(self, before: Diagram) -> Diagram:
        """Return the diagram of this run's pass that corresponds to another run's `before`."""
        found, passes = self._judge()[0], self._recording.passes
        if not passes and not found:
            raise ValueError("There is no graph to draw beside it: no backward pass ran.")
        if not passes:
            return self._diagram()
        backward = matching.matching_pass(before, passes, [f.backward for f in found])
        marks = self._marks(backward)
        # A finding that is still there, in whichever pass, must not be drawn as fixed.
        unfixed = {f.marks[0].title for f in found}
        marks += matching.fixed_marks_for(before, backward, passes, unfixed)
        return fold_into_boxes(backward, marks, passes)

    def _marks(self, backward: Backward | None) -> list[tuple[Site, Mark]]:
        here = [f for f in self._judge()[0] if f.backward is backward][:MAX_MARKS]
        return [(f.site.own, replace(m, weights=f.weights)) for f in here for m in f.marks[:3]]


@contextmanager
def watch(accept: str | Iterable[str] = ()) -> Iterator[Report]:
    """Record the PyTorch code in a `with` block. A few updates are enough.

    An exception or an interrupt goes on unchanged, after the diagnosis is printed to stderr.
    `accept` lists the kinds, and places such as "train.py:12", that are not to count as findings.
    """
    recorder = Recorder()
    report = Report(recorder.recording, accept)
    try:
        with recorder.running():
            yield report
    except (Exception, KeyboardInterrupt):
        with suppress(Exception):  # nothing may replace the user's exception
            print(f"autograd_clinic:\n{report}", file=sys.stderr)
        raise


def _judged_updates(recording: Recording) -> int:
    """Count one loss's judged updates. Two losses can lie on either side of a step."""
    updates = {(backward.key, backward.update) for backward in recording.passes}
    return max(Counter(key for key, _ in updates).values(), default=0)


def _why_not_judged(recording: Recording, crashed_rules: list[str]) -> str:
    """Say why an empty list of findings would mean nothing, or return "" if it can be trusted."""
    if recording.passes_in_threads and not recording.pass_count:
        return (
            "backward passes ran in another thread, which is not recorded. Call the training "
            "function in the main thread, or put `autograd_clinic.watch()` inside it."
        )
    for backward in recording.passes:
        if backward.error is not None and not backward.loss.attached:
            return (
                f"the loss at {backward.loss.site} has no graph, and no network ran on the way to "
                "it while recording. Diagnose the code that computes its inputs together with it."
            )
        if backward.error is not None:
            return (
                f"the backward pass at {backward.site} failed, and no finding explains why. "
                "`torch.autograd.set_detect_anomaly(True)` names the operation that failed."
            )
    if recording.left_out:
        return "the run went past a size limit. Try a shorter rollout or a smaller model."
    if crashed_rules:
        return "a check failed inside the diagnosis. Please report that, with the script."
    return ""


def _why_block_not_judged(recording: Recording) -> str:
    if recording.error:
        name = recording.error.partition(":")[0]
        return f"the code raised {name}, and no finding explains why. Mend that first."
    if recording.passes:
        return ""
    if recording.started_processes:
        return (
            "no backward pass ran in this process, and it started others. To follow those, put "
            "the code in a script and run `autograd-clinic diagnose` on it."
        )
    return (
        "no backward pass ran. Watch code that makes a few updates, past any warm-up, and outside "
        "`torch.compile`."
    )


def _note_on(backward: Backward | None, where: str | int, text: str) -> tuple[Site, Mark]:
    """Make a mark for the value nearest to the loss that has this name or line."""
    names = set()
    for value in ancestors(*backward.losses) if backward else ():
        call = value.output_of
        site, own = (call or value).site, [name_of_value(value), call.network.name if call else ""]
        if value.weight is None and where in (site.line, *filter(None, own)):
            return site, Mark(str(text), backward, value)
        names.update(own)
    known = ", ".join(sorted(names - {""})) or "none"
    raise ValueError(f"Nothing on the way to the loss is called {where!r}. There are: {known}.")


def _names_of(backward: Backward) -> set[str]:
    sites = [s for site in backward.key for s in (site, site.caller) if s is not None]
    return {backward.loss.name, *(str(site.line) for site in sites), *map(str, sites)} - {""}


def _label(backward: Backward) -> str:
    loss = backward.loss
    return f"{loss.name} ({loss.site})" if loss.name else f"the loss at {loss.site}"
