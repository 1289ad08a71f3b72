"""Reads the user's source, for lines that run no PyTorch, such as a replay buffer's `append`.

This goes by the look of the code and by common names. So it only chooses the line to show for a
fault that the recording has proved, or gives a reason to stay silent.
"""

import ast
import linecache
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from ..facts.graph import NetworkOutput, Value
from ..facts.sites import Site

AstNode = TypeVar("AstNode", bound=ast.stmt | ast.expr)
_LOOPS = (ast.For, ast.While, ast.comprehension)
_SHUFFLES = ("shuffle", "permutation", "randperm", "sample", "choice", "choices")
_WRITES_WEIGHTS = re.compile(
    r"load_state_dict|vector_to_parameters|deepcopy|.*(copy|lerp|mul|add|set)_"
    r"|.*(sync(?!hronize)|polyak|(soft|hard|target\w*)_?update|update\w*target|update_parameters).*"
)


class ReturnsLoop(NamedTuple):
    recursion: Site
    append: Site | None
    runs_backwards: bool


class Source:
    def __init__(self, files: Mapping[str, Site]) -> None:
        self._parents: dict[ast.AST, ast.AST] = {}
        self._files: dict[ast.AST, Site] = {}
        for file, site in list(files.items()):
            try:
                with warnings.catch_warnings(action="ignore"):  # Python has warned already
                    tree = ast.parse("".join(linecache.getlines(file)))
            except (SyntaxError, ValueError, RecursionError):
                continue
            for node in ast.walk(tree):
                self._files[node] = site
                self._parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))

    def store_after(self, step: Site) -> Site | None:
        """Return the first line after `env.step` that stores most of what the step returned."""
        for assignment in self._on(step, ast.Assign):
            results, packed = _names(assignment.targets[0]), set[str]()
            blocks = (
                n for n in self._around(assignment) if isinstance(n, (*_LOOPS, ast.FunctionDef))
            )
            lines = [
                n
                for n in ast.walk(next(blocks, assignment))
                if isinstance(n, (ast.Expr, ast.Assign))
            ]
            for line in sorted(lines, key=lambda line: line.lineno):
                given = _names(line.value)
                holds_a_step = (len(given & results) >= 2 and len(given) >= 4) or given & packed
                if line.lineno <= step.line or not holds_a_step or "print" in given:
                    continue
                if isinstance(line, ast.Expr) or _adds_to_a_store(line):
                    return self._site(line)
                if len(given & results) >= 3:
                    packed |= _names(line.targets[0])
        return None

    def renaming_after(self, step: Site) -> Site | None:
        """Return the line, such as `obs = next_obs`, that renames a step's observation."""
        for assignment in self._on(step, ast.Assign):
            obs = getattr(assignment.targets[0], "elts", [assignment.targets[0]])[0]
            for line in self._in_scope_of(assignment, ast.Assign):
                given = map(ast.unparse, getattr(line.value, "elts", [line.value]))
                is_a_store = any("[" in target for target in _targets(line))
                if line.lineno > step.line and ast.unparse(obs) in given and not is_a_store:
                    return self._site(line)
        return None

    def use_after(self, step: Site, *results: int) -> Site | None:
        """Return the first line after `env.step` that reads one of these results of it."""
        for assignment in self._on(step, ast.Assign):
            targets = getattr(assignment.targets[0], "elts", [])
            names = {
                name
                for place in results
                for one in targets[place : place + 1]
                for name in _names(one)
            }
            for node in self._in_scope_of(assignment, ast.Name):
                if node.id in names and node.lineno > (assignment.end_lineno or 0):
                    return self._site(node)
        return None

    def test_after(self, step: Site) -> Site | None:
        """Return the first `if` after `env.step` that tests one of its results."""
        for assignment in self._on(step, ast.Assign):
            for test in self._in_scope_of(assignment, ast.If):
                if test.lineno > step.line and _names(test.test) & _names(assignment.targets[0]):
                    return self._site(test)
        return None

    def layer_line(self, result: Value | NetworkOutput) -> Site:
        """Return the line of an operation, or the line that built a layer such as `nn.Softmax`."""
        built = [call for call in self._all(ast.Call) if _called(call).lower() == result.op.name]
        is_a_layer = len(built) == 1 and _called(built[0])[0].isupper()
        return self._site(built[0]) if is_a_layer else result.site

    def whole_reset(self) -> Site | None:
        """Return the line that gives one name to all of `reset`'s result, if there is just one."""
        lines = [
            n
            for n in self._all(ast.Assign)
            if isinstance(n.value, ast.Call) and _called(n.value) == "reset"
        ]
        lines = [line for line in lines if not isinstance(line.targets[0], ast.Tuple)]
        return self._site(lines[0]) if len(lines) == 1 else None

    def action_line(self, step: Site) -> Site | None:
        """Return the line that chooses the action for `env.step`."""
        calls = [call for call in self._on(step, ast.Call) if call.args]
        names = [name for call in calls for name in _names(call.args[0])]
        return next(filter(None, (self.assignment_before(step, name) for name in names)), None)

    def assignment_before(self, site: Site, name: str) -> Site | None:
        """Return the nearest line above, in the same function, that assigns to the name."""
        lines = [
            line
            for node in self._on(site, ast.stmt)[-1:]
            for line in self._in_scope_of(node, ast.Assign)
        ]
        lines = [line for line in lines if line.lineno < site.line and name in _targets(line)]
        return self._site(lines[-1]) if lines else None

    def update_of(self, site: Site) -> Site | None:
        """Return the line that computes a variable which the comparison on this line reads."""
        names = {
            _called(side)
            for test in self._on(site, ast.Compare)
            for side in (test.left, *test.comparators)
        }
        names |= {
            _called(a)
            for call in self._on(site.caller or site, ast.Call)
            for a in call.args
            if "eps" in _called(a)
        }
        return self._computing(names - {""}, lambda line: "rand" not in ast.unparse(line))

    def position_line(self, store: Site) -> Site | None:
        """Return the line that moves the index at which a buffer is written."""
        written = [n for n in self._all(ast.Subscript) if isinstance(n.ctx, ast.Store)]
        firsts = (getattr(node.slice, "elts", [node.slice])[0] for node in written)
        indices = Counter(filter(None, map(_called, firsts)))
        names = {name for name, _ in indices.most_common(1)}
        return self._computing(names, lambda _: True)

    def sampling_line(self) -> Site | None:
        """Return the line that samples a batch, if there is just one."""
        calls = [
            c for c in self._all(ast.Call) if _called(c) in (*_SHUFFLES, "randint", "integers")
        ]
        calls = [
            c
            for c in calls
            if re.search(r"(?i)batch|(sample|choices)\(.*,", ast.unparse(c))
            and not self._is_defined(c)
        ]
        return self._site(calls[0]) if len(calls) == 1 else None

    def condition_of(self, name: str) -> Site | None:
        """Return the nearest `if` on the way to a call of this name."""
        calls = [call for call in self._all(ast.Call) if _called(call) == name]
        for call in calls:
            for outer in self._around(call):
                earlier = [
                    n
                    for n in getattr(outer, "body", ())
                    if isinstance(n, ast.If) and n.lineno < call.lineno
                ]
                exits = [n for n in earlier if isinstance(n.body[-1], (ast.Return, ast.Continue))]
                for test in [outer] if isinstance(outer, ast.If) else exits:
                    if "__name__" not in _names(test.test):
                        return self._site(test)
                if isinstance(outer, ast.FunctionDef):
                    calls += [other for other in self._calls_of(outer) if other not in calls]
                    break
        return None

    def has_flags_swapped(self, step: Site) -> bool:
        """Return True if the line names `step`'s two flags in the wrong order."""
        return bool(re.search(r"trunc\w*, *(term|done)\w*,", step.source))

    def _computing(self, names: set[str], accepts: Callable[[ast.AST], bool]) -> Site | None:
        lines: list[ast.Assign | ast.AugAssign] = [
            *self._all(ast.Assign),
            *self._all(ast.AugAssign),
        ]
        for line in sorted(lines, key=lambda line: -line.lineno):
            computes = isinstance(line, ast.AugAssign) or any(
                isinstance(n, (ast.BinOp, ast.Call)) for n in ast.walk(line)
            )
            if (
                computes
                and names & {name.rpartition(".")[2] for name in _targets(line)}
                and accepts(line)
            ):
                return self._site(line)
        return None

    def _in_scope_of(self, node: ast.AST, kind: type[AstNode]) -> list[AstNode]:
        scope = next(n for n in self._around(node) if isinstance(n, (ast.FunctionDef, ast.Module)))
        return sorted((n for n in ast.walk(scope) if isinstance(n, kind)), key=lambda n: n.lineno)

    def _is_defined(self, call: ast.Call) -> bool:
        is_a_modules = re.match(r"(np|numpy|random|torch|rng)\.", ast.unparse(call.func))
        return not is_a_modules and _called(call) in {f.name for f in self._all(ast.FunctionDef)}

    def returns_loop(self) -> ReturnsLoop | None:
        """Find the loop that computes `total = reward + discount * total`, if there is just one."""
        found = []
        for loop in self._all(ast.For):
            calls = {_called(call) for call in ast.walk(loop) if isinstance(call, ast.Call)}
            lines = [line for line in ast.walk(loop) if _is_a_recursion(line)]
            is_innermost = sum(isinstance(node, ast.For) for node in ast.walk(loop)) == 1
            if lines and is_innermost and not calls & {"step", "backward", "reset", "parameters"}:
                appends = [
                    n
                    for n in ast.walk(loop)
                    if isinstance(n, ast.Call) and _called(n) in ("append", "insert", "appendleft")
                ]
                backwards = re.search(r"reversed|flip|::-1|, -1\)", ast.unparse(loop.iter))
                append = self._site(appends[0]) if appends else None
                found.append(ReturnsLoop(self._site(lines[0]), append, bool(backwards)))
        return found[0] if len(found) == 1 else None

    def discounting_line(self) -> Site | None:
        """Return the line that adds a discounted value, if there is just one."""
        sums: list[ast.BinOp | ast.AugAssign] = [*self._all(ast.BinOp), *self._all(ast.AugAssign)]
        lines = (node for node in sums if isinstance(node.op, ast.Add) and _discounts(node))
        sites = {site.place: site for site in map(self._site, lines)}
        if len(sites) > 1 and (loop := self.returns_loop()):
            sites.pop(loop.recursion.place, None)
        return sites.popitem()[1] if len(sites) == 1 else None

    def input_of(self, recursion: Site) -> Site:
        """Return the line that gives a returns loop its rows: a shuffle, or its function's call."""
        beside = self._calls_beside(recursion)
        for call in beside:
            if call.lineno < recursion.line and _called(call) in _SHUFFLES and call.args:
                return self._site(call)
        name = recursion.function.rpartition(".")[2]
        calls = [call for call in self._all(ast.Call) if name and _called(call) == name]
        is_a_helper = len(calls) == 1 and "backward" not in map(_called, beside)
        return self._site(calls[0]) if is_a_helper else recursion

    def choice_after(self, batch: Site) -> Site | None:
        """Return the first line, from a network's call on, that picks an action."""
        calls = [call for call in self._calls_beside(batch) if 0 <= call.lineno - batch.line < 8]
        picks = [
            call
            for call in calls
            if re.fullmatch("arg(min|max|sort)|min|sort(ed)?|topk|choices?", _called(call))
        ]
        return self._site(picks[0]) if picks else None

    def repeated_writes(self) -> set[tuple[str, int]]:
        """Return the lines that could copy weights, and could run more than once."""
        defined = {function.name for function in self._all(ast.FunctionDef)}
        calls = [
            c
            for c in self._all(ast.Call)
            if _WRITES_WEIGHTS.fullmatch(_called(c)) and _called(c) not in defined
        ]
        stores = [
            n for n in self._all(ast.Attribute) if n.attr == "data" and isinstance(n.ctx, ast.Store)
        ]
        stores += [
            n.value
            for n in self._all(ast.Subscript)
            if isinstance(n.ctx, ast.Store)
            and isinstance(n.value, ast.Attribute)
            and n.value.attr == "data"
        ]
        return {self._site(node).place for node in (*calls, *stores) if self._can_repeat(node)}

    def _can_repeat(self, start: ast.AST) -> bool:
        """Return True if the node is in a loop, or in a function that a loop or a library calls."""
        nodes = [start]
        for node in nodes:
            for outer in self._around(node):
                if isinstance(outer, _LOOPS) and not re.search(
                    "param|state_dict", ast.unparse(getattr(outer, "iter", outer))[:200]
                ):
                    return True
                if isinstance(outer, ast.FunctionDef):
                    calls = self._calls_of(outer)
                    is_passed_on = any(
                        outer.name == _called(n) and not isinstance(self._parents[n], ast.Call)
                        for n in (*self._all(ast.Name), *self._all(ast.Attribute))
                    )
                    is_a_hook = (
                        isinstance(owner := self._parents[outer], ast.ClassDef)
                        and not calls
                        and outer.name != "__init__"
                        and any(_called(base) != "Module" for base in owner.bases)
                    )
                    if is_passed_on or is_a_hook:
                        return True
                    nodes += [call for call in calls if call not in nodes]
                    break
        return False

    def _calls_beside(self, site: Site) -> list[ast.Call]:
        """Return the calls in the same function as `site`, in the order of their lines."""
        name = site.function.rpartition(".")[2]
        sites = {call: self._site(call) for call in self._all(ast.Call)}
        calls = [
            c
            for c, at in sites.items()
            if at.file == site.file and at.function.rpartition(".")[2] == name
        ]
        return sorted(calls, key=lambda call: call.lineno)

    def _calls_of(self, function: ast.FunctionDef) -> list[ast.Call]:
        return [call for call in self._all(ast.Call) if _called(call) == function.name]

    def _all(self, kind: type[AstNode]) -> list[AstNode]:
        return [node for node in self._files if isinstance(node, kind)]

    def _on(self, site: Site, kind: type[AstNode]) -> list[AstNode]:
        here = [node for node in self._all(kind) if self._files[node].file == site.file]
        return [node for node in here if node.lineno <= site.line <= (node.end_lineno or 0)]

    def _around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def _site(self, node: ast.AST) -> Site:
        scopes = [
            n.name for n in self._around(node) if isinstance(n, (ast.FunctionDef, ast.ClassDef))
        ]
        line = getattr(node, "lineno", 0)
        return replace(self._files[node], line=line, function=".".join(scopes[::-1]), caller=None)


def _called(node: ast.AST) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _names(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def _targets(line: ast.Assign | ast.AugAssign) -> set[str]:
    targets = line.targets if isinstance(line, ast.Assign) else [line.target]
    return {ast.unparse(one) for target in targets for one in getattr(target, "elts", [target])}


def _adds_to_a_store(line: ast.Assign) -> bool:
    target = line.targets[0]
    return isinstance(target, ast.Subscript) or _called(target) in _names(line.value)


def _discounts(addition: ast.AST) -> bool:
    products = (
        n for n in ast.walk(addition) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Mult)
    )
    factors = (ast.unparse(side) for product in products for side in (product.left, product.right))
    return any(
        re.fullmatch(r"0\.9\d*|[\w.'\[]*(gamma|discount)[\w'\]]*", f, re.IGNORECASE)
        for f in factors
    )


def _is_a_recursion(line: ast.AST) -> bool:
    """Return True if an assignment adds a multiple of its own earlier result."""
    if not isinstance(line, (ast.Assign, ast.AugAssign)):
        return False
    targets = line.targets if isinstance(line, ast.Assign) else [line.target]
    own = {
        _called(getattr(target, "value", target) if isinstance(target, ast.Subscript) else target)
        for target in targets
    }
    products = [
        n for n in ast.walk(line.value) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Mult)
    ]
    adds = isinstance(line, ast.AugAssign) or any(
        isinstance(n, ast.Add) for n in ast.walk(line.value)
    )
    return adds and any(_called(n) in own for product in products for n in ast.walk(product))
