"""The result of a diagnosis as plain data, and its wording as text, HTML and (in part) JSON."""

import html
import re
import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any

from ..facts.text import counted, escape_control_codes
from ..rules.findings import Finding, Quote
from ..rules.links import LinkResult
from .links import lesson_link

FINDING_FIELDS = ("kind", "level", "file", "line", "message", "fix", "lesson")


@dataclass
class Summary:
    findings: list[Finding] = field(default_factory=list)
    accepted: list[Finding] = field(default_factory=list)  # silenced by the user, as by `--accept`
    could_not_judge: str = ""  # why no findings would mean nothing, and what to do next
    backward_passes: int = 0
    optimizer_steps: int = 0
    judged_passes: int = 0
    judged_updates: int = 0  # an actor's step and a critic's step make one update
    blind_spots: list[str] = field(default_factory=list)  # code that could not be recorded
    left_out: list[str] = field(default_factory=list)  # a sentence for each size limit passed
    crashed_rules: list[str] = field(default_factory=list)
    links: list[LinkResult] = field(default_factory=list)
    error: str = ""  # the exception that ended the run
    vital_signs: dict[str, str] = field(default_factory=dict)  # such as the policy's entropy

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Summary":
        """Rebuild a summary from the result of `dataclasses.asdict`."""
        lists: dict[str, Any] = {
            name: list(map(_finding_from, data[name])) for name in ("findings", "accepted")
        }
        lists["links"] = [LinkResult(**link) for link in data["links"]]
        return Summary(**data | lists)

    def as_text(self) -> str:
        blocks = [_finding_as_text(n, finding) for n, finding in enumerate(self.findings, 1)]
        lists = [
            "\n".join([f"{title}:", *(_wrapped(item, "- ") for item in items)])
            for title, items in self._lists().items()
        ]
        parts = [*(blocks or [self._verdict()]), "\n".join(self._coverage()), *lists]
        return escape_control_codes("\n\n".join(parts))

    def as_html(self, standalone: bool = False) -> str:
        """Return an HTML fragment. A `standalone` one has every list."""
        items = "".join(map(_finding_as_html, self.findings))
        body = f"<ol>{items}</ol>" if items else f"<p><b>{with_code_spans(self._verdict())}</b></p>"
        body += f"<p>{'<br>'.join(map(with_code_spans, self._coverage()))}</p>"
        for title, lines in self._lists(standalone).items():
            items = "".join(f"<li>{with_code_spans(line)}</li>" for line in lines)
            body += f"<p><b>{title}</b></p><ul>{items}</ul>"
        return body

    def as_json_dict(self) -> dict[str, Any]:
        is_judged = bool(self.findings) or not self.could_not_judge
        skipped = [link for link in self.links if link.status == "not checked"]
        unchecked = [f"{link.name}, because {link.reason}" for link in skipped]
        return {
            "findings": list(map(_finding_as_json, self.findings)),
            "accepted": list(map(_finding_as_json, self.accepted)),
            "could_not_judge": None if is_judged else self.could_not_judge,
            "judged_updates": self.judged_updates,
            "links": list(map(asdict, self.links)),
            "checked": [text for link in self.links for text in link.passed],
            "unchecked": unchecked + [text for link in self.links for text in link.unchecked],
            "vital_signs": self.vital_signs,
        }

    def _lists(self, standalone: bool = False) -> dict[str, list[str]]:
        """Return the links and the vital signs. With findings, only a page shows the signs."""
        signs = [f"{name}: {text}" for name, text in self.vital_signs.items()]
        lists = {
            "The six links of the training loop": _link_lines(self.links),
            "Vital signs, early in the run": signs if standalone or not self.findings else [],
        }
        return {title: items for title, items in lists.items() if items}

    def _verdict(self) -> str:
        if self.could_not_judge:
            return f"Could not judge: {self.could_not_judge}"
        verdict = "No findings except the accepted ones" if self.accepted else "No findings"
        if count := sum(link.status == "not checked" for link in self.links):
            return f"{verdict}, but {count} of the 6 links could not be checked."
        return f"{verdict}."

    def _coverage(self) -> list[str]:
        passes = counted(self.backward_passes, "backward pass", "es")
        lines = [f"Saw {passes} and {counted(self.optimizer_steps, 'optimizer step')}."]
        if self.judged_passes:
            lines[0] += f" Judged {counted(self.judged_updates, 'update')}"
            judged_a_subset = self.judged_passes < self.backward_passes and not (
                self.left_out or self.blind_spots
            )
            lines[0] += ", which cover every shape of graph seen." if judged_a_subset else "."
            lines[0] += " Code that did not run was not checked."
        lines += [f"Accepted: {found.kind} at {found.quotes[0].where}" for found in self.accepted]
        if self.blind_spots:
            lines.append(f"Could not see: {'; '.join(self.blind_spots[:5])}.")
        lines += self.left_out
        if self.crashed_rules:
            failed = ", ".join(self.crashed_rules)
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
    lists = ("findings", "accepted", "blind_spots", "left_out", "crashed_rules")
    counts = ("backward_passes", "optimizer_steps", "judged_passes", "judged_updates")
    fields: dict[str, Any] = {name: distinct(name) for name in lists}
    fields |= {name: sum(getattr(summary, name) for summary in summaries) for name in counts}
    # These two describe one process: the one that did most of the learning.
    learner = max(summaries, key=lambda summary: summary.judged_passes, default=Summary())
    fields |= {"links": learner.links, "vital_signs": learner.vital_signs}
    reason = next((s.could_not_judge for s in summaries if s.could_not_judge), "")
    error = max((summary.error for summary in summaries), default="")
    return Summary(could_not_judge=reason, error=error, **fields)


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
    """Return the message and the fix. The code is shown above, so its location is "This line"."""
    first, *rest = _explanation(finding)
    if finding.quotes:
        first = re.sub(f"(?i)^{re.escape(finding.quotes[0].short_location)} ", "This line ", first)
    return [first, *rest, f"Fix: {finding.fix}"]


def _finding_as_text(number: int, finding: Finding) -> str:
    lines = [f"{number}. {finding.kind} ({finding.level})"]
    for quote in finding.quotes:
        lines.append(f"   {quote.prefix}{quote.where}")
        if quote.source:
            lines.append(f"       {quote.source}")
    *explanation, fix = _paragraphs(finding)
    widths = [max(map(len, column)) for column in zip(*finding.rows)]
    align = str.ljust if finding.kind == "crash" else str.rjust
    table = ["       " + "   ".join(map(align, row, widths)).rstrip() for row in finding.rows]
    lesson = f"   Lesson: {lesson_link(finding.lesson)}"
    return "\n".join([*lines, *map(_wrapped, explanation), *table, _wrapped(fix), lesson])


def _link_lines(links: list[LinkResult]) -> list[str]:
    """Describe each link in a line. A reason that the link before it shares is not repeated."""
    lines = []
    for before, link in zip([None, *links], links):
        details = "; ".join(link.passed) if link.status == "passed" else link.reason
        is_repeated = before and (before.status, before.reason) == (link.status, link.reason)
        if is_repeated and link.status == "not checked":
            details = "for the same reason"
        unchecked = f" Not checked: {'; '.join(link.unchecked)}." if link.unchecked else ""
        lines.append(f"{link.name}: {link.status} ({details}).{unchecked}")
    return lines


def _wrapped(paragraph: str, bullet: str = "   ") -> str:
    # A path or a name that is broken over two lines can be neither opened nor searched for.
    lines = textwrap.wrap(paragraph, 93, break_on_hyphens=False, break_long_words=False)
    return bullet + f"\n{' ' * len(bullet)}".join(lines)


def _finding_as_html(finding: Finding) -> str:
    lines = [f"<b>{finding.kind} ({finding.level})</b>"]
    for quote in finding.quotes:
        code = f": <code>{_escaped(quote.source)}</code>" if quote.source else ""
        lines.append(_escaped(quote.prefix + quote.where) + code)
    *explanation, fix = map(with_code_spans, _paragraphs(finding))
    fix = fix.replace("Fix:", "<b>Fix:</b>", 1)
    body = "<br>".join([*lines, fix, *explanation]) + _table_as_html(finding.rows)
    return f"<li>{body}<br>Lesson: {lesson_as_html(finding.lesson)}</li>"


def lesson_as_html(lesson: str) -> str:
    link = html.escape(lesson_link(lesson))
    return f'<a href="{link}">{lesson}</a>' if link.endswith(".ipynb") else with_code_spans(link)


def _table_as_html(rows: tuple[tuple[str, ...], ...]) -> str:
    tags = ["th", *["td"] * len(rows)]
    lines = ["".join(f"<{t}>{_escaped(text)}</{t}>" for text in row) for t, row in zip(tags, rows)]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>" if rows else ""


def _finding_as_json(finding: Finding) -> dict[str, Any]:
    data = {name: getattr(finding, name) for name in FINDING_FIELDS}
    calls = [f"{quote.prefix}{quote.where}." for quote in finding.quotes[1:]]
    data["message"] = " ".join([*_explanation(finding), *calls])
    return data if finding.cell is None else data | {"cell": finding.cell}


def _escaped(text: str) -> str:
    # Jupyter would typeset whatever stands between two dollar signs.
    return html.escape(text).replace("$", "<span>$</span>")


def with_code_spans(text: str) -> str:
    return re.sub("`([^`]*)`", r"<code>\1</code>", _escaped(text))
