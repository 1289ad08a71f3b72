"""The graph of a forward pass, coloured by device."""

import graphviz
from torch import Tensor, nn

from autograd_clinic.course.device_trace import ForwardTrace, kept_tensors
from autograd_clinic.diagnosis import Picture, run_dot

ON_THE_CPU, ELSEWHERE, ERROR = "#fbe3c4", "#cfe4f7", "#c62828"


def device_graph(network: nn.Module, *inputs: Tensor) -> Picture:
    """Run the network, and draw each tensor and operation up to the first that mixes devices."""
    trace, failure = ForwardTrace(), None
    try:
        with trace:
            network(*inputs)
    except RuntimeError as error:
        failure = error
    mixed = next((op for op in trace.operations if op.mixes_devices), None)
    if failure and not mixed:
        raise failure
    registered = {*network.parameters(), *network.buffers()}
    names = {
        tensor: name if tensor in registered else f"{name}\nNOT REGISTERED"
        for tensor, name in kept_tensors(network).items()
    } | dict.fromkeys(inputs, "the input")
    dot = graphviz.Digraph(
        graph_attr={"ranksep": "0.18", "nodesep": "0.2", "bgcolor": "white"},
        node_attr={"shape": "box", "fontname": "sans-serif", "fontsize": "10", "height": "0.3"},
        edge_attr={"arrowsize": "0.6"},
    )
    nodes: dict[Tensor, str] = {}

    def add(tensor: Tensor, label: str, style: str) -> None:
        nodes[tensor] = f"tensor{len(nodes)}"
        colour = ON_THE_CPU if tensor.is_cpu else ELSEWHERE
        label = graphviz.escape(f"{label}\non {tensor.device}")
        dot.node(nodes[tensor], label, style=style, fillcolor=colour)

    for operation in trace.operations:
        for tensor in operation.inputs:
            if tensor not in nodes:
                add(tensor, names.get(tensor, "a tensor"), "filled")
        if operation is mixed:
            label = f"{operation.name}\nERROR: two devices"
            dot.node("error", label, style="rounded", color=ERROR, fontcolor=ERROR, penwidth="2.5")
            dot.edges((nodes[tensor], "error") for tensor in operation.inputs)
            break
        if operation.output is not None:
            add(operation.output, operation.name, "filled,rounded")
            dot.edges((nodes[tensor], nodes[operation.output]) for tensor in operation.inputs)
    outcome = f"Two devices meet in {mixed.name}." if mixed else "No operation mixes devices."
    return Picture(run_dot(dot.source), f"The forward pass, coloured by device. {outcome}")
