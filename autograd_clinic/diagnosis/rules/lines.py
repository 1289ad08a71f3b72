"""Chooses the line to show for a fault whose cause runs no PyTorch, such as a buffer's `append`.

This goes by the look of the code and by common names. So it only places a fault that the recording
has proved, or gives a reason to stay silent. Each function returns None if it finds no clear line.
"""

import ast
import re
from collections import Counter

from ..facts.cells import is_cell
from ..facts.graph import NetworkOutput, Value
from ..facts.sites import Site
from .source import Binding, Source, Statement, name_in

NEXT_STATE = r"(?i)next|new_?(s|obs)|prime|(^|_)(s|obs|states?|observations?)(_|2)$"
STATE = r"(?i)(^|_)(s|obs|states?|observations?)(_|$)"
_SHUFFLE = r"\b(shuffle|permutation|randperm|sample|choices?|randint|integers)\("
_DISCOUNT = r"[\w.'\[]*(gamma|discount|0\.9)[\w'\]]*"
# These give back the module that they are called on, or one with the same weights.
_NO_COPY = r"(\.(to|cpu|cuda|eval|train|float|double|half|requires_grad_|share_memory)\(.*?\))*"
_SYNC = r"sync(?!hronize)|polyak|(soft|hard|target\w*)_?update|update\w*target"
_WRITES_WEIGHTS = (
    r"\b(load_state_dict|vector_to_parameters|deepcopy|(copy|lerp|mul|add|set)_)\("
    r"|\.data(\[.*\])? .?="
    rf"|({_SYNC}|update_parameters)\w*\("
)


def first(found: list[Statement] | list[Binding]) -> Site | None:
    return found[0].site if found else None


def _single(found: list[Binding]) -> Site | None:
    """Return the line of the one candidate or, among notebook cells, of the latest."""
    in_cells = all(is_cell(one.site.file) and not one.site.function for one in found)
    return first(found[-1:]) if in_cells or len({one.site.place for one in found}) == 1 else None


def optimizer(source: Source, name: str) -> Site | None:
    name = re.sub(r"\[.*?\]", "", name).rpartition(".")[2]
    built = [b for b in source.bindings if b.name == name and "(" in ast.unparse(b.value)]
    return _single([one for one in built if "parameters" in one.reads] or built)


def alias(source: Source, names: list[str]) -> Site | None:
    """The assignment that made two of these names refer to one network."""
    wanted = {re.sub(r"\[.*?\]", "", name).rpartition(".")[2] for name in names}
    holders: dict[object, Binding] = {}
    twins, aliases = [], {}
    for binding in (one for one in source.bindings if one.name in wanted):
        text = re.sub(r"^(?:copy\.)?copy\((.*)\)$", r"\1", ast.unparse(binding.value))
        match = re.fullmatch(r"(?:\w+\.)*?(\w+)" + _NO_COPY, text)
        # As in `a = b = Net()`, or in `self.a = net` and then `self.b = net`.
        key = binding.site.file, binding.site.function, match[1] if match else binding.value
        if holders.setdefault(key, binding).name != binding.name:
            twins.append(binding)
        elif match and match[1] in wanted - {binding.name}:
            aliases[binding] = match[1]
    # Of `self.online = net` and `self.target = self.online`, only the end of the chain is wrong.
    return _single(twins or [one for one in aliases if one.name not in aliases.values()])


def layer(source: Source, result: Value | NetworkOutput) -> Site:
    """The line that built a layer such as `nn.Softmax`, or else the line of its operation."""
    built = source.only(rf"nn\.(?=[A-Z])(?i:{result.op.name.replace('_', '')})\(")
    return built if built and result.op.name not in result.site.source else result.site


def assignment(source: Source, site: Site, *names: str) -> Site | None:
    """The nearest line above `site`, in its function, that assigns one of the names."""
    above = [one for one in source.beside(site) if one.site.line < site.line]
    bound = [b for one in above for b in source.bound_by(one) if ast.unparse(b.target) in names]
    return first(bound[-1:])


def action(source: Source, step: Site) -> Site | None:
    """The line that gives `env.step` its action."""
    given = [call.args[0] for call in own.calls if call.args] if (own := source.at(step)) else []
    return assignment(source, step, *(name_in(part) for one in given for part in ast.walk(one)))


def uses_of_result(source: Source, step: Site, place: int) -> list[Statement]:
    """The statements after `env.step` that read one of its results."""
    names = {binding.name for binding in source.bound_by(source.at(step))[place : place + 1]}
    return [one for one in source.after(step) if one.reads & names]


def advance(source: Source, step: Site) -> Site | None:
    """The line such as `obs = next_obs`."""
    new = [ast.unparse(binding.target) for binding in source.bound_by(source.at(step))[:1]]
    bound = [
        b for one in uses_of_result(source, step, 0) for b in source.bound_by(one) if b.is_plain
    ]
    return first([binding for binding in bound if ast.unparse(binding.value) in new])


def passing_the_state(source: Source, step: Site, network: Site) -> Site:
    """The line of a network's call or, if that is in a helper, the line that gives it the state."""
    call = action(source, step) if network.function != step.function else None
    arguments = re.findall(r"\w+", call.source.partition("(")[2]) if call else []
    return call if call and any(re.search(STATE, name) for name in arguments) else network


def store(source: Source, step: Site) -> Site | None:
    """The first line after `env.step` that stores most of what the step returned."""
    results, packed = {binding.name for binding in source.bound_by(source.at(step))}, set[str]()
    for one in source.after(step):
        names = {part.id for part in one.parts if isinstance(part, ast.Name)} & one.reads
        holds_a_step = (len(names & results) >= 2 and len(names) >= 4) or names & packed
        bound = source.bound_by(one)
        if holds_a_step and "print" not in names and not hasattr(one.node, "body"):
            adds_to_a_store = any(b.adds_an_item or b.name in names for b in bound)
            if isinstance(one.node, ast.Expr) or adds_to_a_store:
                return one.site
            packed |= {binding.name for binding in bound if len(names & results) >= 3}
        results |= {b.name for b in bound if b.reads & results and isinstance(b.target, ast.Name)}
    return None


def stored_flag(source: Source, step: Site) -> Site | None:
    """The line that names or makes the flag which is stored, or else the line that stores it."""
    if not (stored := (site := store(source, step)) and source.at(site)):
        return None
    uses = uses_of_result(source, step, 2)
    if stored not in uses and stored in uses_of_result(source, step, 3):
        return step  # it stores the fourth result, which is `truncated`
    made = (b for one in uses if one.site.line < stored.site.line for b in source.bound_by(one))
    return first([binding for binding in made if binding.name in stored.reads]) or site


def state_as_next_state(source: Source) -> Site | None:
    """The line that puts the state into something that is named after the next state."""

    def mentions(binding: Binding, pattern: str) -> bool:
        return any(re.search(pattern, name) for name in binding.reads)

    named = [
        b for b in source.bindings if re.search(NEXT_STATE, b.name) and re.search(STATE, b.name)
    ]
    named = [b for b in named if not mentions(b, f"{NEXT_STATE}|step|reset|zeros|dim|size|get_")]
    return _single([binding for binding in named if mentions(binding, STATE)])


def next_state_as_state(source: Source, step: Site) -> Site | None:
    """The line after `env.step` that stores the new observation as the only one, or renames it."""
    uses = [b for one in uses_of_result(source, step, 0) for b in source.bound_by(one)]
    stores = [b for b in uses if b.adds_an_item and not re.search(NEXT_STATE, b.name)]
    renaming, stored = advance(source, step), store(source, step) or first(stores)
    return renaming if renaming and stored and renaming.line < stored.line else first(stores)


def buffer_position(source: Source) -> Site | None:
    """The line that moves the index at which a buffer is written, or else the first write."""
    writes = [b for b in source.bindings if isinstance(b.target, ast.Subscript)]
    indices = [re.split(r"[\[,\]]", ast.unparse(b.target))[1].rpartition(".")[2] for b in writes]
    for index, _ in Counter(indices).most_common(1):
        moves = [b for b in source.bindings if b.name == index and b.statement.has(r"[+%]")]
        return first(moves[-1:] or [writes[indices.index(index)]])
    return None


def sampling(source: Source) -> Site | None:
    """The line that samples a batch, or else the first line of a method called `sample`."""
    pattern = rf"(?i)(random|torch|rng)\.{_SHUFFLE}.*(batch|size)|random\.(sample|choices)\(.*,"
    pattern_of_a_method = r"(?i)(buffer|memory).*\.sample"
    inside = [s for s in source.matching("=") if re.search(pattern_of_a_method, s.site.function)]
    return source.only(pattern) or first(inside)


def test_of_the_end(source: Source, step: Site) -> Site | None:
    """The first `if` after `env.step` that tests one of its flags."""
    uses = [one for place in (2, 3) for one in uses_of_result(source, step, place)]
    return first([one for one in uses if isinstance(one.node, ast.If)])


def negated_reward(source: Source) -> Site | None:
    return source.only(r"(^|[(=,] ?)-(1(\.0)? \* )?[\w.]*\b(r|rewards?)\b")


def idle_sync(source: Source) -> Site | None:
    """The last line that reads weights, in a function that is named after a sync and is in use."""
    inside = [s for s in source.matching(r"\.data|state_dict") if re.search(_SYNC, s.site.function)]
    return first([one for one in inside if source.can_repeat(one)][-1:])


def never_emptied(source: Source) -> Site | None:
    """The `append` to a list that nothing empties, or the first of several such."""
    kept = []
    for binding in (b for b in source.bindings if isinstance(b.target, ast.Call)):
        name = binding.name
        emptied = source.matching(rf"del .*\b{name}\b|\b{name}\.(clear|pop\w*)\(")
        emptied += [b.statement for b in source.bindings if b.name == name and not b.adds_an_item]
        is_a_log = re.search("(?i)score|loss|total|episode|ep_|hist|log$|all_|avg|mean", name)
        if not (is_a_log or any(map(source.can_repeat, emptied))):
            kept.append(binding)
    return first(kept)


def schedule(source: Source, test: Site) -> Binding | None:
    """The computation of the epsilon that a line compares with."""
    lines = filter(None, map(source.at, (test, test.caller or test)))
    names = {name for one in lines for name in one.reads if re.search("(?i)eps|explor", name)}
    parts = own.parts if (own := source.at(test)) else []
    names |= {
        name_in(n) for p in parts if isinstance(p, ast.Compare) for n in (p.left, *p.comparators)
    }
    bound = [
        b for b in source.bindings if b.name in names and not isinstance(b.target, ast.keyword)
    ]
    computed = [
        b for b in bound if b.statement.has(r"[-*/(]") and not b.statement.has(r"rand|= [\d.e-]+$")
    ]
    return computed[-1] if computed else None


def can_change(source: Source, binding: Binding) -> bool:
    """Return True if a line that has not changed its variable so far may still do so."""
    own = binding.statement
    if not source.can_repeat(own):
        return False
    if binding.name in binding.reads or isinstance(own.node, ast.AugAssign):
        # A decay that ran and changed nothing never will, so it must be waiting behind an `if`.
        training = {s for call in source.matching(r"\bbackward\(") for s in source.leading_to(call)}
        return any(
            isinstance(s.node, ast.If) or s.has(" if ")
            for s in {*source.leading_to(own)} - training
        )
    fixed = {b.name for b in source.bindings} - {
        b.name for b in source.bindings if source.can_repeat(b.statement)
    }
    functions = {name_in(part) for call in own.calls for part in ast.walk(call.func)}
    return bool(binding.reads - fixed - functions - {"self"})


def recursion(source: Source) -> Binding | None:
    """The line `total = reward + discount * total`, in a loop that does nothing else."""
    found = []
    for binding in source.bindings:
        loop = next(
            (s for s in source.leading_to(binding.statement) if isinstance(s.node, ast.For)), None
        )
        is_recursive = binding.name in binding.reads and binding.statement.has(r"\+.*\*|\*.*\+")
        trains = r"\.(step|backward|reset|parameters)\("
        if is_recursive and loop and not re.search(trains, ast.unparse(loop.node)):
            found.append(binding)
    return found[0] if len({binding.statement.outer for binding in found}) == 1 else None


def order_of_returns(source: Source, recursion: Site) -> Site:
    """If the loop runs backwards, the `append` after the recursion puts its results in order."""
    own = source.at(recursion)
    if not (own and own.outer and own.outer.has(r"reversed|flip|::-1|, -1\)")):
        return recursion
    appends = [
        s for s in source.after(recursion) if s.outer is own.outer and s.has(r"append|insert|\] = ")
    ]
    return first(appends) or recursion


def input_of(source: Source, recursion: Site) -> Site:
    """The line that gives a returns loop its rows: a shuffle, or the call of its function."""
    beside = source.beside(recursion)
    shuffles = [s for s in beside if s.site.line < recursion.line and s.has(rf"{_SHUFFLE}\w")]
    is_a_helper = recursion.function and not any(one.has(r"backward\(") for one in beside)
    call = is_a_helper and source.only(rf"\b{recursion.function.rpartition('.')[2]}\(")
    return first(shuffles) or call or recursion


def discounting(source: Source) -> Site | None:
    """The line that adds a discounted value, apart from a recursion."""
    found = source.matching(rf"(?i) \+=? .*({_DISCOUNT} \*|\* {_DISCOUNT})|{_DISCOUNT} \*.* \+ ")
    if len(found) > 1 and (total := recursion(source)):
        found = [one for one in found if one is not total.statement]
    return first(found) if len(found) == 1 else None


def choice(source: Source, network: Site) -> Site | None:
    """The first line, from a network's call on, that picks an action."""
    later = [one for one in source.beside(network) if one.site.line >= network.line][:8]
    picks = r"\b(arg(min|max|sort)|min|sort(ed)?|topk|choices?)\("
    return first([one for one in later if one.has(picks)])


def later_syncs(source: Source) -> set[tuple[str, int]]:
    """The places that could copy weights, and could run more than once."""
    own = [one.node.name for one in source.statements if isinstance(one.node, ast.FunctionDef)]
    writes = source.matching(_WRITES_WEIGHTS)
    writes = [one for one in writes if set(own).isdisjoint(map(name_in, one.calls[:1]))]
    return {one.site.place for one in writes if source.can_repeat(one)}


def condition_of_backward(source: Source) -> Site | None:
    """The nearest `if` on the way to `backward()`."""
    for call in source.matching(r"\bbackward\("):
        for one in source.leading_to(call):
            above = [s for s in source.beside(one.site) if s.site.line < one.site.line]
            exits = [s for s in above if s.outer is one.outer and _leaves_early(s.node)]
            for test in [one] if isinstance(one.node, ast.If) else exits:
                if "__name__" not in test.reads:
                    return test.site
    return None


def _leaves_early(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and isinstance(node.body[-1], (ast.Return, ast.Continue))
