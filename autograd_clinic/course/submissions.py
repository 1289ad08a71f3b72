"""Reads a submitted notebook: which lesson it is, and which code in it is the student's own.

It trusts no file name, tag, order of cells or saved output, because students and Colab change them.
"""

import ast
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from autograd_clinic.course.copies import installed_notebooks
from autograd_clinic.course.notebook_file import NotebookCell, UnreadableError, read_cells

MAX_REWORDED_LINES = 30
_CHECK = re.compile(r"^exercises\.check\(\"(\w+)\", (\w+)\)", re.MULTILINE)
_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)
_TRAINS_OR_SHOWS = {"train", "trainers", "display", "exercises", "get_ipython"}


@dataclass(frozen=True)
class ExerciseSpec:
    exercise: str
    function: str  # that the check is given
    names: frozenset[str]  # all that its starter defines


@dataclass(eq=False)
class Handout:
    """A lesson, as the course has it."""

    lines: set[str]
    prose: set[str]  # the lines of its untagged Markdown cells, which students' copies keep
    exercises: list[ExerciseSpec]
    set_up: list[str]  # its definitions and its starters
    statements: set[str]


@dataclass
class Submission:
    handout: Handout
    statements: list[tuple[str, set[str]]] = field(default_factory=list)  # with what each defines
    broken_cells: list[tuple[str, SyntaxError]] = field(default_factory=list)

    def syntax_error_in(self, spec: ExerciseSpec) -> SyntaxError | None:
        definition = re.compile(rf"\b(def|class) +({'|'.join(spec.names)})\b")
        return next((error for text, error in self.broken_cells if definition.search(text)), None)

    def attempts(self, spec: ExerciseSpec) -> bool:
        return any(names & spec.names for _, names in self.statements)


def read_submission(path: Path) -> Submission:
    cells = read_cells(path)
    lines = _lines(cells)
    # Lessons share much code, so a line counts for less the more lessons have it.
    handout = max(handouts(), key=lambda one: sum(map(_weight, one.lines & lines)))
    if sum(map(_weight, handout.lines & lines)) < 2:
        raise UnreadableError(f"{path.name} is not a copy of one of the lessons")
    prose = _lines([cell for cell in cells if not cell.is_code])
    # A student adds notes, or deletes our text. Another version does both, to many lines.
    if min(len(prose - handout.lines), len(handout.prose - prose)) > MAX_REWORDED_LINES:
        raise UnreadableError(f"{path.name} is from another version, whose exercises differ")
    submission = Submission(handout)
    for source in (cell.source for cell in cells if cell.is_code):
        try:
            nodes = filter(_is_needed, _parse(source))
            own = [(ast.unparse(node), _defined_by(node)) for node in nodes]
            submission.statements += [one for one in own if one[0] not in handout.statements]
        except SyntaxError as error:
            submission.broken_cells.append((source, error))
        except (ValueError, RecursionError, MemoryError):  # it is no text that Python can parse
            raise UnreadableError(f"{path.name} is not a notebook") from None
    return submission


@cache
def handouts() -> list[Handout]:
    return [_handout(path) for path in installed_notebooks()]


def _handout(path: Path) -> Handout:
    cells = read_cells(path)
    code = [(cell.source, _parse(cell.source), cell.tags) for cell in cells if cell.is_code]
    checks = _CHECK.findall("\n".join(source for source, *_ in code))
    starters = [nodes for _, nodes, tags in code if "exercise" in tags]
    exercises = [
        ExerciseSpec(exercise, function, frozenset().union(*map(_defined_by, nodes)))
        for (exercise, function), nodes in zip(checks, starters, strict=True)
    ]
    set_up = [
        ast.unparse(node)
        for _, nodes, tags in code
        for node in nodes
        if {"definition", "exercise"} & tags or isinstance(node, _DEFINITIONS)
    ]
    statements = {ast.unparse(node) for _, nodes, _ in code for node in nodes}
    prose = _lines([cell for cell in cells if not (cell.is_code or cell.tags)])
    return Handout(_lines(cells), prose, exercises, set_up, statements)


def _lines(cells: list[NotebookCell]) -> set[str]:
    return {line.strip() for cell in cells for line in cell.source.splitlines()}


def _weight(line: str) -> float:
    return sum(line in handout.lines for handout in handouts()) ** -2


def _parse(source: str) -> list[ast.stmt]:
    from IPython.core.inputtransformer2 import TransformerManager  # the diagnosis does without it

    # A cell magic, such as `%%diagnose`, would turn the whole cell into one string.
    return ast.parse(TransformerManager().transform_cell(re.sub(r"\A\s*%%.*", "", source))).body


def _is_needed(node: ast.stmt) -> bool:
    """An answer needs only imports, definitions and constants. The rest trains or experiments."""
    used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    is_a_constant = isinstance(node, _ASSIGNMENTS) and used.isdisjoint(_TRAINS_OR_SHOWS)
    return is_a_constant or isinstance(node, _DEFINITIONS)


def _defined_by(node: ast.stmt) -> set[str]:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return {node.name}
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
