"""What the commands print."""

import os
import sys

from autograd_clinic.diagnosis.facts.text import escape_control_codes


def print_report(text: str) -> None:
    """Print to standard output. The command goes on if nobody reads it, as after `| head`."""
    encoding = sys.stdout.encoding or "utf-8"
    printable = escape_control_codes(text).encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(printable, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_notice(message: str) -> None:
    """Print a message about the command itself to standard error."""
    print(f"autograd-clinic: {escape_control_codes(message)}", file=sys.stderr, flush=True)
