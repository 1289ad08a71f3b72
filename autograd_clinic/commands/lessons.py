"""Write the course's notebooks into a folder.

A file that is already there is never overwritten. To get a fresh copy of one, move it away.
"""

import argparse
import os
from pathlib import Path

from autograd_clinic.commands import CommandError
from autograd_clinic.course.copies import for_students, installed_notebooks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="it is created if need be")
    parser.add_argument(
        "--student", action="store_true", help="leave out the outputs, answers and solutions"
    )


def run(options: argparse.Namespace) -> int:
    folder, written, same = options.folder, 0, 0
    if folder.exists() and not folder.is_dir():
        raise CommandError(f"{folder} is a file, not a folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source in installed_notebooks():
            content = for_students(source.read_bytes()) if options.student else source.read_bytes()
            target = folder / source.name
            if not os.path.lexists(target):
                _create(target, content)
                written += 1
            elif target.is_file() and target.read_bytes() == content:
                same += 1
            else:
                print(f"Kept your {source.name}, which differs from this version.")
    except OSError as error:
        raise CommandError(f"cannot write to {folder}: {error.strerror or error}") from None
    print(f"Wrote {written} notebook{'s' * (written != 1)} to {folder}. Already there: {same}.")
    return 0


def _create(path: Path, content: bytes) -> None:
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()  # half a notebook would pass for the learner's own work next time
        raise
