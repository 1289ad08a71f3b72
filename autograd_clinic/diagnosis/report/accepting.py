"""Decides which findings the user has accepted, with `accept=`, `--accept` or a comment."""

import re
from collections.abc import Iterable
from pathlib import PurePath

from ..rules.findings import Finding
from ..rules.kinds import KINDS

_PLACE = re.compile(r"(?P<file>.+?)(:cell ?(?P<cell>\d+))?:(?P<line>\d+)")
_COMMENT = re.compile(r"#\s*clinic:\s*accept\b(?P<kinds>[\w\s,-]*)")


class Accepted:
    """`finding in accepted` is True if its kind, its place or its line's comment accepts it."""

    def __init__(self, entries: str | Iterable[str]) -> None:
        is_one = isinstance(entries, str) or not isinstance(entries, Iterable)
        given = [entries] if is_one else list(entries)
        if not all(isinstance(entry, str) for entry in given):
            raise TypeError(
                f"watch() needs no {type(entries).__name__}: it sees every network that runs in "
                "`with watch() as report:`. Its one argument, `accept`, lists findings to accept."
            )
        entries = [str(entry).strip() for entry in given]
        self.kinds = set(entries).intersection(KINDS)
        self.places = []
        for entry in set(entries) - self.kinds:
            if (place := _PLACE.fullmatch(entry)) is None:
                known = ", ".join(sorted(KINDS))
                raise ValueError(f"{entry!r} is neither FILE:LINE nor one of {known}")
            self.places.append(place)

    def __contains__(self, finding: Finding) -> bool:
        if comment := _COMMENT.search(finding.source):
            named = re.findall(r"[\w-]+", comment["kinds"])
            if not named or finding.kind in named:
                return True
        return finding.kind in self.kinds or any(_is_at(finding, place) for place in self.places)


def _is_at(finding: Finding, place: re.Match[str]) -> bool:
    given, actual = PurePath(place["file"]), PurePath(finding.file)
    parts = tuple(part for part in given.parts if part != "..")
    in_cell = place["cell"] is None or int(place["cell"]) == finding.cell
    return actual.parts[-len(parts) :] == parts and in_cell and int(place["line"]) == finding.line
