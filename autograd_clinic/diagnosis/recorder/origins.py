"""Finds, in the user's source, set-up lines that no hook can see run.

An assignment such as `target = online` calls nothing, and an optimizer may have been built before
the recording. The recording proves the fault; this only chooses the line to show.
"""

import ast
import linecache
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ..facts.cells import is_cell
from ..facts.sites import Site
from .locator import Locator, is_installed, is_plumbing, stack_frames

# These give back the module that they are called on, or one with the same weights.
_NO_COPY = {"to", "cpu", "cuda", "eval", "train", "float", "double", "half", "copy"}
_NO_COPY |= {"requires_grad_", "share_memory"}


@dataclass(frozen=True)
class _Binding:
    file: str
    function: str
    name: str
    value: ast.expr
    line: int


def optimizer_line(locator: Locator, name: str, class_name: str) -> Site | None:
    built = [b for b in _bindings() if b.name == _last_name(name) and _calls(b.value)]
    return _only(locator, [b for b in built if class_name in _calls(b.value)] or built)


def alias_line(locator: Locator, names: Collection[str]) -> Site | None:
    """Return the assignment that made two of these names refer to one network, if it is clear."""
    wanted = set(map(_last_name, names))
    bound = [binding for binding in _bindings() if binding.name in wanted]
    aliases = []
    for binding in bound:
        source = _same_object_as(binding.value)
        # As in `a = b = Net()`, or in `self.a = net` and then `self.b = net`.
        has_a_twin = any(
            (other.file, other.function) == (binding.file, binding.function)
            and other.name != binding.name
            and other.line <= binding.line
            and (
                other.value is binding.value or (source and source == _same_object_as(other.value))
            )
            for other in bound
        )
        if has_a_twin or source in wanted - {binding.name}:
            aliases.append((has_a_twin, binding))
    twins = [binding for has_a_twin, binding in aliases if has_a_twin]
    # Of `self.online = net` and `self.target = self.online`, only the end of the chain is wrong.
    passed_on = {_same_object_as(binding.value) for _, binding in aliases}
    return _only(locator, twins or [b for _, b in aliases if b.name not in passed_on])


def _only(locator: Locator, found: list[_Binding]) -> Site | None:
    """Return the line of the one candidate, or of the latest among cells. Otherwise return None."""
    in_cells = all(is_cell(binding.file) and not binding.function for binding in found)
    if not found or not (in_cells or len({(b.file, b.line) for b in found}) == 1):
        return None
    return locator.site(found[-1].file, found[-1].line, found[-1].function)


def _last_name(path: str) -> str:
    return re.sub(r"\[.*?\]", "", path).rpartition(".")[2]


def _name_of(node: ast.expr) -> str:
    if isinstance(node, ast.Subscript):
        return _name_of(node.value)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _calls(value: ast.expr) -> set[str]:
    return {_name_of(node.func) for node in ast.walk(value) if isinstance(node, ast.Call)}


def _same_object_as(value: ast.expr) -> str:
    while isinstance(value, ast.Call) and _name_of(value.func) in _NO_COPY:
        if _name_of(value.func) == "copy" and value.args:
            value = value.args[0]
        elif isinstance(value.func, ast.Attribute):
            value = value.func.value
        else:
            break
    return _name_of(value)


def _bindings() -> Iterator[_Binding]:
    running = (frame.f_code.co_filename for frame in stack_frames())
    files = dict.fromkeys(f for f in running if not (is_plumbing(f) or is_installed(f)))
    if any(map(is_cell, files)):  # the line may be in any cell that has run
        files = dict.fromkeys(filter(is_cell, list(linecache.cache))) | files
    for file in files:
        yield from _bindings_in(file, "".join(linecache.getlines(file)))


@lru_cache(maxsize=256)
def _bindings_in(file: str, source: str) -> list[_Binding]:
    def bind(target: ast.expr, value: ast.expr, function: str) -> Iterator[_Binding]:
        if isinstance(target, ast.Tuple):
            values = value.elts if isinstance(value, ast.Tuple) else []
            for index, part in enumerate(target.elts):
                yield from bind(part, values[index] if index < len(values) else value, function)
        else:
            yield _Binding(file, function, _name_of(target), value, target.lineno)

    def visit(node: ast.AST, function: str) -> Iterator[_Binding]:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            function = f"{function}.{node.name}".lstrip(".")
        elif isinstance(node, ast.Assign):
            for target in node.targets:
                yield from bind(target, node.value, function)
        elif isinstance(node, ast.AnnAssign) and node.value:
            yield from bind(node.target, node.value, function)
        elif isinstance(node, ast.keyword) and node.arg and _same_object_as(node.value) != node.arg:
            yield _Binding(file, function, node.arg, node.value, node.lineno)
        for child in ast.iter_child_nodes(node):
            yield from visit(child, function)

    try:
        with warnings.catch_warnings(action="ignore"):  # Python has warned of this source already
            return list(visit(ast.parse(source), ""))
    except (SyntaxError, ValueError, RecursionError):
        return []
