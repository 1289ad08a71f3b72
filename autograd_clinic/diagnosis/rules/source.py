"""Reads the user's source into statements and bindings, for the lines that run no PyTorch."""

import ast
import linecache
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from ..facts.cells import cell_name
from ..facts.sites import Site
from ..facts.walks import walk

_ADDS_AN_ITEM = ("append", "appendleft", "insert")


@dataclass(eq=False)
class Statement:
    """One statement, without its body."""

    site: Site
    node: ast.stmt
    outer: "Statement | None"
    text: str  # in a standard spelling
    parts: list[ast.AST]  # its expressions, at every depth

    @property
    def reads(self) -> set[str]:
        loads = (part for part in self.parts if isinstance(getattr(part, "ctx", None), ast.Load))
        return set(map(name_in, loads))

    @property
    def calls(self) -> list[ast.Call]:
        return [part for part in self.parts if isinstance(part, ast.Call)]

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.text) is not None


@dataclass(eq=False)
class Binding:
    """A value that goes into a name: by `x = v`, `x[i] = v`, `x.append(v)` or `f(x=v)`."""

    name: str  # without its owner, so `x` for `self.x`
    target: ast.AST
    value: ast.expr
    statement: Statement

    @property
    def site(self) -> Site:
        return replace(self.statement.site, line=getattr(self.target, "lineno", 0))

    @property
    def reads(self) -> set[str]:
        return {name_in(part) for part in ast.walk(self.value)} - {""}

    @property
    def is_plain(self) -> bool:
        return isinstance(self.target, (ast.Name, ast.Attribute))

    @property
    def adds_an_item(self) -> bool:
        return isinstance(self.target, (ast.Subscript, ast.Call))


class Source:
    def __init__(self, files: Iterable[str]) -> None:
        self.statements: list[Statement] = []
        for file in list(files):
            quiet = warnings.catch_warnings(action="ignore")  # Python has warned already
            with quiet, suppress(SyntaxError, ValueError, RecursionError):
                tree = ast.parse("".join(linecache.getlines(file)))
                self.statements += _statements(tree, Site(file, 0, "", cell=cell_name(file)), None)
        self.bindings = [binding for one in self.statements for binding in _bindings(one)]

    def matching(self, pattern: str) -> list[Statement]:
        return [one for one in self.statements if one.has(pattern)]

    def only(self, pattern: str) -> Site | None:
        """Return the line that matches, if just one statement does."""
        if len(found := self.matching(pattern)) != 1:
            return None
        site = found[0].site
        lines = (
            replace(site, line=n) for n in range(site.line, (found[0].node.end_lineno or 0) + 1)
        )
        return next((line for line in lines if re.search(pattern, line.source)), site)

    def at(self, site: Site) -> Statement | None:
        in_file = [one for one in self.statements if one.site.file == site.file]
        above = [one for one in in_file if one.site.line <= site.line]
        return above[-1] if above else None

    def beside(self, site: Site) -> list[Statement]:
        """Return the statements of the same function."""
        scope = (own := self.at(site)) and (own.site.file, own.site.function)
        return [one for one in self.statements if (one.site.file, one.site.function) == scope]

    def after(self, site: Site) -> list[Statement]:
        return [one for one in self.beside(site) if one.site.line > site.line]

    def bound_by(self, statement: Statement | None) -> list[Binding]:
        return [binding for binding in self.bindings if binding.statement is statement]

    def leading_to(self, statement: Statement) -> list[Statement]:
        """Return the blocks around a statement and the calls of its function, nearest first."""

        def onward(one: Statement) -> list[Statement]:
            if isinstance(one.node, ast.FunctionDef):
                return [other for other in self.statements if one.node.name in other.reads]
            return [one.outer] if one.outer else []

        return walk([statement], onward)

    def can_repeat(self, statement: Statement) -> bool:
        """Return True if it is in a loop, or in a function that a loop or a library may call."""
        for one in self.leading_to(statement):
            if isinstance(one.node, (ast.For, ast.While)) and not one.has("param|state_dict"):
                return True
            if isinstance(one.node, ast.FunctionDef) and (name := one.node.name) != "__init__":
                users = [other for other in self.statements if name in other.reads]
                is_passed_on = any(not user.has(rf"\b{name}\(") for user in users)
                bases = getattr(one.outer and one.outer.node, "bases", ())
                is_a_hook = not users and any(name_in(b) not in ("Module", "object") for b in bases)
                if is_passed_on or is_a_hook:
                    return True
        return False


def name_in(node: ast.AST) -> str:
    """Return `x` for `x`, `a.x`, `a.x[i]` and `a.x()`, and "" for any other expression."""
    while isinstance(node, (ast.Call, ast.Subscript)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _statements(block: ast.AST, scope: Site, outer: Statement | None) -> Iterator[Statement]:
    for node in ast.iter_child_nodes(block):
        if isinstance(node, (ast.ExceptHandler, ast.match_case)):
            yield from _statements(node, scope, outer)
        elif isinstance(node, ast.stmt):
            own = [n for n in ast.iter_child_nodes(node) if isinstance(n, (ast.expr, ast.withitem))]
            text = (
                " in ".join(map(ast.unparse, own)) if hasattr(node, "body") else ast.unparse(node)
            )
            parts = [part for expression in own for part in ast.walk(expression)]
            yield (one := Statement(replace(scope, line=node.lineno), node, outer, text, parts))
            name = f"{scope.function}.{getattr(node, 'name', '')}".strip(".")
            yield from _statements(node, replace(scope, function=name), one)


def _bindings(statement: Statement) -> Iterator[Binding]:
    def bind(target: ast.expr, value: ast.expr) -> Iterator[Binding]:
        if isinstance(target, ast.Tuple):
            values = value.elts if isinstance(value, ast.Tuple) else []
            for place, part in enumerate(target.elts):
                yield from bind(part, values[place] if place < len(values) else value)
        else:
            yield Binding(name_in(target), target, value, statement)

    node = statement.node
    if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield from bind(target, node.value)
    for call in statement.calls:
        if isinstance(call.func, ast.Attribute) and call.func.attr in _ADDS_AN_ITEM and call.args:
            yield Binding(name_in(call.func.value), call, call.args[-1], statement)
        yield from (Binding(k.arg, k, k.value, statement) for k in call.keywords if k.arg)
