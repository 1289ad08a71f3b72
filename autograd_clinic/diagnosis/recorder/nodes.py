"""Reading autograd's own graph.

A node that Python has once looked at is freed by recursion, and a long chain of them overflows the
stack. So the recorder never reads `grad_fn` for an ordinary operation, walks a whole graph only if
it is shallow, and otherwise only the nodes nearest to the loss.
"""

from collections.abc import Iterable

from torch import Tensor
from torch.autograd.graph import Node

from ..facts.walks import walk

MAX_GRAPH_DEPTH, NEAREST_NODES = 500, 2000


def nodes_behind(tensors: Iterable[Tensor], most: int | None = NEAREST_NODES) -> list[Node]:
    """Return autograd's nodes behind the tensors, nearest first. `most=None` gives them all."""
    starts = (tensor.grad_fn for tensor in tensors if tensor.grad_fn is not None)
    return walk(starts, lambda node: (n for n, _ in node.next_functions if n is not None), most)


def leaves_of(nodes: list[Node]) -> list[Tensor]:
    return [node.variable for node in nodes if hasattr(node, "variable")]
