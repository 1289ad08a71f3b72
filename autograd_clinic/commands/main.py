"""The `autograd-clinic` command."""

import argparse
from collections.abc import Sequence

from autograd_clinic.commands import CommandError, check, diagnose, grade, lessons, probe
from autograd_clinic.commands.terminal import print_notice
from autograd_clinic.course.notebook_file import UnreadableError

COMMANDS = {
    "diagnose": diagnose,
    "probe": probe,
    "lessons": lessons,
    "grade": grade,
    "check": check,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="autograd-clinic", allow_abbrev=False)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        text = command.__doc__ or ""
        own = subparsers.add_parser(name, help=text.splitlines()[0], allow_abbrev=False)
        own.description = text
        command.add_arguments(own)
    options, rest = parser.parse_known_args(argv)
    # argparse loses the lessons in `lessons DIR --student 01`, where an option comes between.
    if options.command == "lessons" and not any(word.startswith("-") for word in rest):
        options.numbers += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        return COMMANDS[options.command].run(options)
    except (CommandError, UnreadableError) as error:
        print_notice(str(error))
        return 2
