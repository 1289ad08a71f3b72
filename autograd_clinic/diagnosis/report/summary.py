"""What a run showed, as plain data that can leave its process, and as text, HTML and JSON."""

import html
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

from autograd_clinic.diagnosis.facts.text import counted, escape_control_codes
from autograd_clinic.diagnosis.report.links import lesson_link
from autograd_clinic.diagnosis.rules.findings import Finding, Quote

FINDING_FIELDS = ("kind", "level", "file", "line", "message", "fix", "lesson")


@dataclass
class Summary:
    findings: list[Finding] = field(default_factory=list)
    accepted: list[Finding] = field(default_factory=list)
    obstacle: str = ""  # why the run could not be judged, and what to do next
    passes: int = 0
    steps: int = 0
    judged: int = 0  # backward passes
    judged_updates: int = 0
    unseen: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    failed_rules: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    vital_signs: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Summary":
        """Rebuild a summary from the result of `dataclasses.asdict`."""
        lists: dict[str, Any] = {
            name: list(map(_finding_from, data[name])) for name in ("findings", "accepted")
        }
        return Summary(**data | lists)

    def as_text(self) -> str:
        blocks = [_finding_as_text(n, finding) for n, finding in enumerate(self.findings, 1)]
        lists = ["\n- ".join([f"{title}:", *items]) for title, items in self._lists().items()]
        parts = [*(blocks or [self._verdict()]), "\n".join(self._coverage()), *lists]
        return escape_control_codes("\n\n".join(parts))

    def as_html(self, is_whole: bool = False) -> str:
        items = "".join(_finding_as_html(finding, is_whole) for finding in self.findings)
        body = f"<ol>{items}</ol>" if items else f"<p><b>{_html(self._verdict())}</b></p>"
        return f"{body}<p>{'<br>'.join(map(_html, self._coverage()))}</p>" + "".join(
            f"<p><b>{title}</b></p><ul>{''.join(f'<li>{_html(item)}</li>' for item in items)}</ul>"
            for title, items in self._lists(is_whole).items()
        )

    def as_json(self) -> dict[str, Any]:
        is_judged = bool(self.findings) or not self.obstacle
        return {
            "findings": list(map(_finding_as_json, self.findings)),
            "accepted": list(map(_finding_as_json, self.accepted)),
            "could_not_judge": None if is_judged else self.obstacle,
            "judged_updates": self.judged_updates,
            "checked": self.checked,
            "unchecked": self.unchecked,
            "vital_signs": self.vital_signs,
        }

    def _lists(self, is_whole: bool = False) -> dict[str, list[str]]:
        """Return the checks and vital signs. Beside a finding, only the whole page has them."""
        lists = {
            "Checked, and it held": self.checked,
            "Could not check": self.unchecked,
            "Vital signs, early in the run": [f"{k}: {v}" for k, v in self.vital_signs.items()],
        }
        is_wanted = is_whole or not self.findings
        return {title: items for title, items in lists.items() if items and is_wanted}

    def _verdict(self) -> str:
        if self.obstacle:
            return f"Could not judge: {self.obstacle}"
        return "No findings but the accepted ones." if self.accepted else "No findings."

    def _coverage(self) -> list[str]:
        passes = counted(self.passes, "backward pass", "es")
        lines = [f"Saw {passes} and {counted(self.steps, 'optimizer step')}."]
        if self.judged:
            lines[0] += f" Judged {counted(self.judged_updates, 'update')}"
            is_a_sample = self.judged < self.passes and not (self.left_out or self.unseen)
            lines[0] += ", which cover every shape of graph seen." if is_a_sample else "."
            lines[0] += " Code that did not run was not checked."
        lines += [f"Accepted: {found.kind} at {found.quotes[0].where}" for found in self.accepted]
        if self.unseen:
            lines.append(f"Could not see: {'; '.join(self.unseen[:5])}.")
        lines += self.left_out
        if self.failed_rules:
            failed = ", ".join(self.failed_rules)
            lines.append(f"These checks failed, which is a bug in the diagnosis: {failed}.")
        return lines


def merge(summaries: list[Summary]) -> Summary:
    """Join the summaries of a run's processes. Workers run the same code, so drop repeats."""

    def distinct(name: str) -> list[Any]:
        items: dict[object, Any] = {}
        for item in (item for summary in summaries for item in getattr(summary, name)):
            key = item if isinstance(item, str) else (item.kind, item.quotes[0], item.lesson)
            items.setdefault(key, item)
        return list(items.values())

    if len(summaries) == 1:
        return summaries[0]
    lists = ("findings", "accepted", "unseen", "left_out", "failed_rules", "checked")
    counts = ("passes", "steps", "judged", "judged_updates")
    fields: dict[str, Any] = {name: distinct(name) for name in lists}
    fields |= {name: sum(getattr(summary, name) for summary in summaries) for name in counts}
    learner = max(summaries, key=lambda summary: summary.judged, default=Summary())
    fields |= {"unchecked": learner.unchecked, "vital_signs": learner.vital_signs}
    return Summary(obstacle=next((s.obstacle for s in summaries if s.obstacle), ""), **fields)


def _finding_from(data: dict[str, Any]) -> Finding:
    inner: dict[str, Any] = {
        "consequences": tuple(map(_finding_from, data["consequences"])),
        "quotes": tuple(Quote(*quote) for quote in data["quotes"]),
        "rows": tuple(map(tuple, data["rows"])),
    }
    return Finding(**data | inner)


def _explanation(finding: Finding) -> list[str]:
    return [finding.message, *(f"As a result: {other.message}" for other in finding.consequences)]


def _paragraphs(finding: Finding) -> list[str]:
    """Return a finding's text. It stands under the quoted line, so it says "This line"."""
    first, *rest = _explanation(finding)
    for quote in finding.quotes[:1]:
        first = re.sub(f"(?i)^{re.escape(quote.in_a_sentence)} ", "This line ", first)
    return [first, *rest, f"Fix: {finding.fix}"]


def _finding_as_text(number: int, finding: Finding) -> str:
    lines = [f"{number}. {finding.kind} ({finding.level})"]
    for quote in finding.quotes:
        lines.append(f"   {quote.lead}{quote.where}")
        if quote.source:
            lines.append(f"       {quote.source}")
    *explanation, fix = _paragraphs(finding)
    for paragraph in (*explanation, fix):
        if paragraph is fix:
            widths = [max(map(len, column)) for column in zip(*finding.rows)]
            lines += ["       " + "   ".join(map(str.rjust, row, widths)) for row in finding.rows]
        # A path or a name that is broken over two lines can be neither opened nor searched for.
        wrapped = textwrap.wrap(paragraph, 93, break_on_hyphens=False, break_long_words=False)
        lines += [f"   {line}" for line in wrapped]
    return "\n".join([*lines, f"   Lesson: {lesson_link(finding.lesson)}"])


def _finding_as_html(finding: Finding, is_for_others: bool) -> str:
    rows = [f"<b>{finding.kind} ({finding.level})</b>"]
    for quote in finding.quotes:
        code = f": <code>{_escaped(quote.source)}</code>" if quote.source else ""
        rows.append(_escaped(quote.lead + quote.where) + code)
    rows += map(_html, _paragraphs(finding))
    rows[-2] += _table_as_html(finding.rows)
    link = html.escape(lesson_link(finding.lesson))
    # A browser does not follow a link from a page to a local file, so that one is spelled out.
    shown = link if link.startswith("file:") else finding.lesson
    is_private = is_for_others and not link.startswith("https:")
    rows.append(
        f"Lesson: {finding.lesson}" if is_private else f'Lesson: <a href="{link}">{shown}</a>'
    )
    return f"<li>{'<br>'.join(rows)}</li>"


def _table_as_html(rows: tuple[tuple[str, ...], ...]) -> str:
    tags = ["th", *["td"] * len(rows)]
    lines = ["".join(f"<{t}>{_escaped(text)}</{t}>" for text in row) for t, row in zip(tags, rows)]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>" if rows else ""


def _finding_as_json(finding: Finding) -> dict[str, Any]:
    data = {name: getattr(finding, name) for name in FINDING_FIELDS}
    calls = [f"{quote.lead}{quote.where}." for quote in finding.quotes[1:]]
    data["message"] = " ".join([*_explanation(finding), *calls])
    return data if finding.cell is None else data | {"cell": finding.cell}


def _escaped(text: str) -> str:
    # Jupyter would typeset whatever stands between two dollar signs.
    return html.escape(text).replace("$", "<span>$</span>")


def _html(text: str) -> str:
    return re.sub("`([^`]*)`", r"<code>\1</code>", _escaped(text))
