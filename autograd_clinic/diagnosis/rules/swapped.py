"""swapped: two arguments of a call have each other's names, as in `Agent(gamma, tau)`."""

import ast
from collections.abc import Iterator
from itertools import combinations

from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import RecordedRun
from .source import name_in

# fmt: off
SWAPPED = Problem(
    kind="swapped", level="suspicion", title="ARGUMENTS SWAPPED",
    message="{site} passes `{first}` for the parameter `{second}` of `{function}`, and `{second}` "
    "for its parameter `{first}`.",
    advice=Advice("20_method", "Exchange the two arguments, or pass them by name."), rank=Rank.ROOT,
)
# fmt: on


def swapped_arguments(run: RecordedRun) -> Iterator[Detection]:
    statements = run.source.statements
    for definition in statements:
        if not isinstance(function := definition.node, ast.FunctionDef):
            continue
        name = definition.site.function if function.name == "__init__" else function.name
        parameters = [one.arg.lower() for one in function.args.args if one.arg != "self"]
        calls = [(one, call) for one in statements for call in one.calls if name_in(call) == name]
        given = [[name_in(argument).lower() for argument in call.args] for _, call in calls]
        for (i, first), (j, second) in combinations(enumerate(parameters), 2):
            # Code that passes both orders means to, as in a game of two players.
            pairs = [names[i : i + 1] + names[j : j + 1] for names in given]
            if pairs and all(pair == [second, first] for pair in pairs):
                yield SWAPPED.at(calls[0][0].site, first=first, second=second, function=name)
