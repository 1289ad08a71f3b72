"""The options that `diagnose` and `%%diagnose` share, and the limits that stop a long run."""

import argparse
import math
import os
import sys

from autograd_clinic.commands import CommandError
from autograd_clinic.diagnosis.facts.text import counted

DEFAULT_STEPS, DEFAULT_SECONDS, WARM_UP_SECONDS = 200, 30.0, 180.0
# More than any gradient accumulation, so this is training whose steps cannot be seen.
MAX_PASSES_WITHOUT_A_STEP = 2000


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--steps", metavar="N", type=int, help="stop after N optimizer steps")
    parser.add_argument("--seconds", metavar="S", type=float, help="stop after S seconds")
    parser.add_argument(
        "--accept",
        metavar="KIND|FILE:LINE",
        action="append",
        default=[],
        help="do not count findings of this kind, or on this line; may be repeated",
    )
    parser.add_argument("--loss", metavar="NAME|LINE", help="the loss to draw")


def check_seconds(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise CommandError(f"--seconds must be a number above 0, not {seconds:g}")


def check_shared_arguments(options: argparse.Namespace) -> None:
    from autograd_clinic.diagnosis.report.accepting import Accepted

    if options.steps is not None and options.steps < 1:
        raise CommandError(f"--steps must be at least 1, not {options.steps}")
    check_seconds(options.seconds)
    try:
        Accepted(options.accept)
    except ValueError as error:
        raise CommandError(f"--accept: {error}") from None


def reason_to_stop(limit: int | None, steps: int, passes_since_step: int) -> str:
    if limit is not None and steps >= limit:
        return f"Stopped the script after {counted(limit, 'optimizer step')}."
    if limit is not None and passes_since_step >= MAX_PASSES_WITHOUT_A_STEP:
        return f"Stopped the script after {passes_since_step} backward passes with no step."
    return ""


def cores() -> int:
    """Return how many cores this process may use, which in a container can be only a few."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
