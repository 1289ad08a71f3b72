"""A ladder's result, as text, HTML and JSON."""

import textwrap
from dataclasses import dataclass
from typing import Any

from autograd_clinic.diagnosis.facts.text import counted, escape_control_codes
from autograd_clinic.diagnosis.report.links import lesson_link
from autograd_clinic.diagnosis.report.summary import lesson_as_html, with_code_spans

from .ladder import Ladder
from .tasks import ACTION, DELAY, ENDING, RANGE, RUNGS, Rung
from .trial import Trial

BARS = "▁▂▃▄▅▆▇█"
ALL_PASS = (
    "The update works: the agent learns every probe task. If it does not learn your own task, look "
    "next at that task, at the scale of its observations and rewards, and at the settings."
)
NO_ENVIRONMENT = (
    "no environment that could be swapped took a step. Check that it trains with these arguments"
)
NO_REWARD = (
    "the reward does not change the loss. If your code makes its own reward, leave that out for "
    "the probes. If not, this is your bug"
)
NOT_NEEDED = {
    DELAY: "your task's episodes are too short",
    ENDING: "in random play, no end cut the rewards short",
    RANGE: "your actions are discrete, or have no limits",
}
LEGEND = "Each curve is the fraction of right choices, from the start of a run to its end."


@dataclass(repr=False)
class ProbeReport:
    """What `probe` found. Print it, show it in a notebook, or read `statuses` and `failed`."""

    _ladder: Ladder
    _more_time: str  # how to give it that

    @property
    def statuses(self) -> dict[str, str]:
        return {rung.name: self._ladder.status(rung) for rung in RUNGS}

    @property
    def failed(self) -> str | None:
        """The name of the first rung that failed."""
        return rung.name if (rung := self._ladder.first_failed) else None

    def _shown(self, rung: Rung) -> Trial:
        """Return the trial that says most about the rung's status."""
        wanted = {"passed": "learned", "failed": "failed"}.get(self._ladder.status(rung), "")
        trials = self._ladder.of(rung) or [Trial(rung)]
        return max(trials, key=lambda trial: (trial.verdict == wanted, trial.updates))

    def _reason(self, rung: Rung) -> str:
        trial, status = self._shown(rung), self._ladder.status(rung)
        updates = counted(trial.updates, "update")
        if status == "not needed":
            return NOT_NEEDED[rung]
        if status != "undecided":
            return "" if status == "not run" else f"after {updates}"
        if trial.error:
            return f"it raised {trial.error.splitlines()[0].rstrip('.')}. Run the diagnosis on it"
        if trial.ending == "interrupt":
            return f"it was stopped after {updates}"
        if not trial.choices:
            return NO_ENVIRONMENT
        if self._ladder.ignores_the_reward:
            return NO_REWARD
        if trial.is_saturated():
            return "its actions are stuck at a limit. Try another seed, or a lower learning rate"
        if trial.ending == "time":
            return f"the time ran out after {updates}. {self._more_time}"
        if trial.verdict:
            return "two runs disagree. Try it with another seed, or a lower learning rate"
        return f"the training ended after {updates}. Let it train for longer, past any warm-up"

    def _conclusion(self) -> list[str]:
        if rung := self._ladder.first_failed:
            return [
                f"In two runs, the agent does not learn to {rung.ability}. Read {rung.read}.",
                f"Common mistakes: {rung.mistakes}.",
            ]
        if self._ladder.has_passed:
            return [ALL_PASS]
        undecided = next((r for r in RUNGS if self._ladder.status(r) == "undecided"), ACTION)
        reason = self._reason(undecided) or "it was stopped"
        return [f"Could not tell at the rung `{undecided.name}`: {reason}."]

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {
                "name": rung.name,
                "ability": rung.ability,
                "status": status,
                "reason": self._reason(rung),
                "curve": [] if status == "not run" else self._shown(rung).curve(),
            }
            for rung, status in zip(RUNGS, self.statuses.values())
        ]

    def _as_json_dict(self) -> dict[str, Any]:
        rung = self._ladder.first_failed
        ending = {"conclusion": " ".join(self._conclusion()), "lesson": rung and rung.lesson}
        return {"rungs": self._rows(), "failed": self.failed, **ending}

    def __str__(self) -> str:
        lines = []
        for number, row in enumerate(self._rows(), 1):
            curve = _bars(row["curve"])
            reason = textwrap.shorten(row["reason"].partition(". ")[0], 46, placeholder=" ...")
            line = f"{number}. {row['ability']:30} {row['status']:10} {curve:16} {reason}"
            lines.append(line.rstrip())
        ending = [textwrap.fill(text, 96) for text in self._conclusion()]
        ending += [f"Lesson: {lesson_link(r.lesson)}" for r in [self._ladder.first_failed] if r]
        return escape_control_codes("\n".join([*lines, LEGEND, "", *ending]))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        rows = []
        for number, row in enumerate(self._rows(), 1):
            status = f"<b>{row['status']}</b>" if row["status"] == "failed" else row["status"]
            reason = with_code_spans(row["reason"].partition(". ")[0])
            cells = f"{number}. {row['ability']}", status, _bars(row["curve"]), reason
            rows.append("".join(f'<td style="text-align: left">{cell}</td>' for cell in cells))
        ending = list(map(with_code_spans, [LEGEND, *self._conclusion()]))
        ending += [f"Lesson: {lesson_as_html(r.lesson)}" for r in [self._ladder.first_failed] if r]
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><p>{'</p><p>'.join(ending)}</p>"


def _bars(curve: list[float]) -> str:
    """Draw a curve as text, which a terminal and an untrusted notebook both show."""
    return "".join(BARS[round(point * (len(BARS) - 1))] for point in curve)
