"""A backward pass on single numbers, one step at a time."""

from functools import partial
from typing import Any

import graphviz
import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from autograd_clinic.course.display.experiments import slider
from autograd_clinic.course.display.panel import Panel
from autograd_clinic.diagnosis import Picture, run_dot

RED, NOT_YET = "#b3261e", "#ffffff"
AutogradNode = Any


def step_through_backward(**tensors: Tensor) -> Panel:
    """Name every attached number of a small graph, with the loss last. No `.grad` is changed."""
    for name, tensor in tensors.items():
        if tensor.numel() != 1 or not tensor.requires_grad:
            raise ValueError(f"`{name}` must be a single number that requires a gradient")
    *_, loss = tensors.values()
    named = {get_gradient_edge(t).node: (name, t.item()) for name, t in tensors.items()}
    # Each node that ran, the gradient that it got, and the gradients that it sent.
    steps: list[tuple[AutogradNode, float, dict[AutogradNode, float]]] = []

    def note(node: AutogradNode, sent: tuple[Tensor, ...], received: tuple[Tensor, ...]) -> None:
        onward: dict[AutogradNode, float] = {}
        for (other, _), gradient in zip(node.next_functions, sent):
            if other in named and gradient is not None:
                onward[other] = onward.get(other, 0.0) + gradient.item()
        steps.append((node, received[0].item(), onward))

    leaves = [tensor for tensor in tensors.values() if tensor.is_leaf]
    hooks = [node.register_hook(partial(note, node)) for node in named if node.next_functions]
    try:
        totals = torch.autograd.grad(loss, leaves, retain_graph=True)
    finally:
        for hook in hooks:
            hook.remove()
    arrived = {get_gradient_edge(leaf).node: total.item() for leaf, total in zip(leaves, totals)}

    def caption(step: int) -> str:
        if step == 0:
            return "The forward pass has run. The backward pass starts with a gradient of 1."
        if step > len(steps):
            stored = " and ".join(f"{g:g} to {named[n][0]}.grad" for n, g in arrived.items())
            return f"The gradients have reached the leaves. PyTorch adds {stored}."
        node, received, sent = steps[step - 1]
        sums = (
            f"{received:g} x {gradient / received:g} = {gradient:g} to {named[other][0]}"
            if received
            else f"0 to {named[other][0]}"
            for other, gradient in sent.items()
        )
        return f"{node.name()} multiplies by its derivative, and sends {', and '.join(sums)}."

    def draw(step: int) -> Picture:
        dot = graphviz.Digraph(
            graph_attr={"rankdir": "TB", "ranksep": "0.25", "pad": "0.15", "labelloc": "t"},
            node_attr={"shape": "box", "style": "filled", "fontname": "monospace", "height": "0.3"},
            edge_attr={"fontname": "DejaVu Sans", "fontsize": "12"},
        )
        dot.attr("node", fontsize="12")
        dot.attr(label=caption(step), fontname="DejaVu Sans", fontsize="13")
        dot.node("ruler", "", style="invis", width="8.5", height="0.01")  # one width for all steps
        ids = {node: str(index) for index, node in enumerate(named)}

        def arrow(node: AutogradNode, end: str, gradient: float, is_known: bool) -> None:
            name, value = named[node]
            back = f'<FONT COLOR="{RED if is_known else NOT_YET}">↑ gradient {gradient:g}</FONT>'
            dot.edge(ids[node], end, label=f"<  ↓ {name} = {value:g}   <B>{back}</B>>")

        for node, total in arrived.items():
            is_done = step > len(steps)
            name = named[node][0]
            label = f"{name}\n{name}.grad: {f'{total:g}' if is_done else 'None'}"
            options = {"color": RED, "penwidth": "3"} if is_done else {}
            dot.node(ids[node], label, fillcolor="lightblue", width="1.6", **options)
            dot.edge("ruler", ids[node], style="invis")
        for number, (node, _, sent) in enumerate(steps, 1):
            options = {"color": RED, "penwidth": "3"} if number == step else {}
            dot.node(ids[node], node.name(), fillcolor="lightgrey", **options)
            for other, gradient in sent.items():
                arrow(other, ids[node], gradient, number <= step)
        dot.node("loss", "backward()", fillcolor="darkolivegreen1")
        arrow(get_gradient_edge(loss).node, "loss", 1, True)
        return Picture(run_dot(dot.source), caption(step))

    labels = {f"{step} of {len(steps) + 1}": step for step in range(len(steps) + 2)}
    # The last step comes first, since a notebook with no kernel shows only that one.
    *earlier, last = labels
    return slider("Step", [last, *earlier], lambda label: draw(labels[label]))
