"""Keeps the user's text from acting on a terminal."""

import re

# Control codes other than tab and newline, and the codes that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_codes(text: str) -> str:
    return _CONTROL.sub(lambda code: code[0].encode("unicode_escape").decode(), text)
