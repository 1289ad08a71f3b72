"""Mark a folder of submitted notebooks with the course's own checks.

Each file or folder in DIR is one student. This runs the students' code with your permissions, so
use a container for code that you do not trust. No submission is changed.
"""

import argparse
import csv
import io
import re
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import get_args, get_type_hints

from autograd_clinic.commands import CommandError, limits, outputs
from autograd_clinic.commands.terminal import print_notice, print_report
from autograd_clinic.course.marking import Grade, mark
from autograd_clinic.course.notebook_file import UnreadableError
from autograd_clinic.course.submissions import read_submission
from autograd_clinic.diagnosis.facts.text import counted

SECONDS, COMMONEST = 60.0, 5
BEST_FIRST = get_args(get_type_hints(Grade)["status"])
WHOLE_FILE = "notebook"  # stands for the exercises of a file that cannot be read
NOT_HANDED_IN = Grade("not attempted", "it was not handed in")
FileGrades = dict[str, Grade]  # by exercise
Gradebook = dict[str, FileGrades]  # by student


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="a notebook or a folder for each student")
    add("--csv", metavar="FILE", type=Path, help="write the table for a gradebook")
    add("--seconds", metavar="S", type=float, default=SECONDS, help="the limit for each notebook")


def run(options: argparse.Namespace) -> int:
    limits.check_seconds(options.seconds)
    if not (find_spec("nbclient") and find_spec("ipykernel")):
        raise CommandError(
            'marking needs Jupyter. In the course\'s folder, run: pip install ".[lab]"'
        )
    outputs.check_all(options)
    files = _files_by_student(options.folder, options.csv)
    book = _gradebook(files, _mark_all([p for own in files.values() for p in own], options.seconds))
    print_report("\n".join([*_table(book), *_reasons(book), *_commonest_mistakes(book)]))
    if options.csv:
        outputs.write("csv", options.csv, _as_csv(book))
    return 0


def _files_by_student(folder: Path, gradebook: Path | None) -> dict[str, list[Path]]:
    if not folder.is_dir():
        raise CommandError(f"{folder} is not a folder")
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        first, *_ = parts = path.relative_to(folder).parts
        is_ours = gradebook and path.resolve() == gradebook.resolve()
        if not (is_ours or any(part.startswith((".", "__")) for part in parts)):
            is_alone = path.is_file() and len(parts) == 1
            own = found.setdefault(path.stem if is_alone else first, [])
            own += [path] if path.is_file() else []
    if not found:
        raise CommandError(f"{folder} holds no submissions")
    # Beside a notebook, a picture or a script is no submission.
    return {
        student: [path for path in paths if ".ipynb" in path.name.lower()] or paths
        for student, paths in found.items()
    }


def _mark_all(paths: list[Path], seconds: float) -> dict[Path, FileGrades]:
    results, submissions = {}, {}
    for path in paths:  # in this thread, because Python 3.11 cannot parse in two at once
        try:
            submissions[path] = read_submission(path)
        except UnreadableError as error:
            results[path] = {WHOLE_FILE: Grade("could not run", str(error))}
    with ThreadPoolExecutor(limits.cores()) as pool:
        marked = pool.map(partial(mark, seconds=seconds), submissions.values())
        for path, grades in zip(submissions, marked):
            results[path] = grades
            print_notice(f"marked {len(results)} of {len(paths)}: {path}")
    return results


def _gradebook(files: dict[str, list[Path]], results: dict[Path, FileGrades]) -> Gradebook:
    def best(paths: list[Path], name: str) -> Grade:
        own = [results[path][name] for path in paths if name in results[path]]
        own = own or [results[path][WHOLE_FILE] for path in paths if WHOLE_FILE in results[path]]
        return min(own, key=lambda grade: BEST_FIRST.index(grade.status), default=NOT_HANDED_IN)

    # Students often hand in their whole folder, so a lesson that nobody began was not set.
    seen = [item for grades in results.values() for item in grades.items() if item[0] != WHOLE_FILE]
    begun = {name[:2] for name, grade in seen if grade.status != "not attempted"}
    names = sorted({name for name, _ in seen if name[:2] in begun or not begun}) or [WHOLE_FILE]
    return {student: {name: best(own, name) for name in names} for student, own in files.items()}


def _passes(row: dict[str, Grade]) -> int:
    return sum(grade.status == "passed" for grade in row.values())


def _table(book: Gradebook) -> list[str]:
    rows = [["Student", "Passed", *next(iter(book.values()))]]
    for student, row in book.items():
        name = " ".join(student.split())
        rows.append([name, f"{_passes(row)} of {len(row)}", *(g.status for g in row.values())])
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _reasons(book: Gradebook) -> list[str]:
    lines = []
    for student, row in book.items():
        for reason in dict.fromkeys(
            g.reason for g in row.values() if g.status in ("failed", "could not run")
        ):
            names = ", ".join(name for name, grade in row.items() if grade.reason == reason)
            lines.append(_wrapped(f"{student}, {names}: {reason}"))
    return ["", "Why", *lines] if lines else []


def _commonest_mistakes(book: Gradebook) -> list[str]:
    # One mistake gives other numbers, and another quoted line, in each student's code.
    grades = [item for row in book.values() for item in row.items()]
    failures = [(name, grade.reason) for name, grade in grades if grade.status == "failed"]
    kinds = [(name, re.sub(r" at: `.*?`|[\d.]+", "", reason)) for name, reason in failures]
    lines = [
        _wrapped(f"{counted(count, 'student')}, {kind[0]}: {failures[kinds.index(kind)][1]}")
        for kind, count in Counter(kinds).most_common(COMMONEST)
    ]
    return ["", "The commonest mistakes", *lines] if lines else []


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 96, initial_indent="- ", subsequent_indent="  ")


def _as_csv(book: Gradebook) -> bytes:
    def as_text(field: str) -> str:  # a spreadsheet would run it as a formula
        return f"'{field}" if field.lstrip().startswith(("=", "+", "-", "@")) else field

    writer = csv.writer(file := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    columns = (part for name in next(iter(book.values())) for part in (name, f"{name} reason"))
    writer.writerow(["student", "exercises passed", *columns])
    for student, row in book.items():
        fields = (as_text(field) for grade in row.values() for field in grade)
        writer.writerow([as_text(student), _passes(row), *fields])
    return file.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark to read UTF-8
