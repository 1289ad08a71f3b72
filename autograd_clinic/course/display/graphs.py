"""The two pictures of a graph: torchviz's own, and the marked one."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor, nn
from torchviz import make_dot

from autograd_clinic.drawing.picture import Picture, run_dot
from autograd_clinic.recorder.nodes import NEAREST_NODES, nodes_behind
from autograd_clinic.report.watching import watch
from helpers.envs import Batch
from helpers.training.runs import Agent

Update = Callable[[Agent, Batch], object]
Case = Callable[[], tuple[Agent, Batch]]
# Beyond this, Graphviz takes minutes and nobody can read the result.
MOST_TORCHVIZ_NODES = 120


def torchviz_graph(loss: Tensor, agent: Agent | None = None, **weights: Tensor) -> Picture:
    """`torchviz.make_dot(loss)` as a PNG, with the agent's weights and any others named."""
    if len(nodes_behind([loss])) > MOST_TORCHVIZ_NODES:
        return _too_large(loss)
    for name, part in vars(agent).items() if agent else ():
        if isinstance(part, nn.Module):
            named = part.named_parameters(prefix=name)
            known = set(weights.values())
            weights |= {path.replace(".layers", ""): w for path, w in named if w not in known}
        elif isinstance(part, Tensor):
            weights[name] = part
    dot = make_dot(loss, params={name.replace("\\", "\\\\"): w for name, w in weights.items()})
    dot.graph_attr.update(size="11,11", bgcolor="white", ranksep="0.22", nodesep="0.15")
    in_graph = {getattr(node, "variable", None) for node in nodes_behind([loss])}
    owners = sorted({name.split(".")[0] for name, weight in weights.items() if weight in in_graph})
    reach = f"It leads back to {', '.join(owners)}." if owners else "No weight is in it."
    return Picture(run_dot(dot.source), f"The graph as torchviz draws it. {reach}")


def marked_graph(update: Update, case: Case) -> Picture:
    """Record `update(*case())`, and mark what went wrong. A failed backward pass is drawn too."""
    with torch.random.fork_rng(devices=[]):
        agent, batch = case()
        failure = None
        with watch() as report:
            try:
                update(agent, batch)
            except (RuntimeError, ValueError) as error:
                failure = error
    with suppress(ValueError):
        return report.graph()
    raise failure or ValueError("there is no graph to draw: the update ran no backward pass")


def _too_large(loss: Tensor) -> Picture:
    """The nodes nearest to the loss, in torchviz's style."""
    nodes = nodes_behind([loss])
    shown = {node: index for index, node in enumerate(nodes[:24])}
    lines = [f'{index} [label="{type(node).__name__}"]' for node, index in shown.items()]
    for node, index in shown.items():
        lines += [f"{shown[n]} -> {index}" for n, _ in node.next_functions if n in shown]
    total = f"{len(nodes)}{' or more' * (len(nodes) >= NEAREST_NODES)}"
    note = f"Cut short: the {len(shown)} nodes nearest to the loss, of {total}"
    boxes = "shape=box style=filled fontname=monospace fontsize=10 height=0.2"
    style = f'label="{note}"; ranksep=0.22; node [{boxes}]'
    source = "digraph {" + "\n".join([style, *lines]) + "}"
    return Picture(run_dot(source), "The graph is too large for torchviz, and is cut short.")
