"""Small pieces of wording that the rules, the drawing, the report and the commands share."""

import re
from collections.abc import Iterable

# Control codes other than tab and newline, and the codes that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_codes(text: str) -> str:
    return _CONTROL.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


def counted(number: int, noun: str, plural: str = "s") -> str:
    """Return "1 step" or "2 steps"."""
    return f"{number} {noun}{'' if number == 1 else plural}"


def listing(phrases: Iterable[str], most: int = 4) -> str:
    """Return "a, b and c". A longer list than `most` ends in "and 3 more"."""
    items = list(dict.fromkeys(filter(None, phrases)))
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
