"""Reading autograd's own graph.

A node that Python has once looked at is freed by recursion, and a long chain of them overflows the
stack. So the recorder never reads `grad_fn` for an ordinary operation, walks a whole graph only if
it is shallow, and otherwise only the nodes nearest to the loss.
"""

from collections.abc import Iterable

from torch import Tensor
from torch.autograd.graph import Node

DEEPEST_WHOLE_GRAPH, NEAREST_NODES = 500, 2000


def nodes_behind(tensors: Iterable[Tensor], most: int | None = NEAREST_NODES) -> list[Node]:
    nodes = list(dict.fromkeys(t.grad_fn for t in tensors if t.grad_fn is not None))
    seen = set(nodes)
    for node in nodes:
        if most is not None and len(nodes) >= most:
            break
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                nodes.append(following)
    return nodes


def leaves_of(nodes: list[Node]) -> list[Tensor]:
    return [node.variable for node in nodes if hasattr(node, "variable")]
