"""The exercise on a network that must work on any device."""

from typing import Any

import torch

from autograd_clinic.course.device_trace import ForwardTrace, kept_tensors
from autograd_clinic.course.exercises.cases import transitions
from autograd_clinic.course.exercises.checking import Exercise, Failures, LearnerFunction
from helpers.envs import Batch, CartPole
from helpers.training.runs import Case


def _observations() -> tuple[Any, Batch]:
    return None, transitions(CartPole)


def _moves_as_a_whole(network_class: LearnerFunction, case: Case) -> Failures:
    obs, network = case()[1].obs, network_class()
    q = network(obs)
    if q.shape != (len(obs), 2):
        yield f"The output has the shape {list(q.shape)}. It needs one Q-value for each action."
    registered = set(network.parameters())
    for tensor, name in kept_tensors(network).items():
        if tensor.requires_grad and tensor not in registered:
            yield (
                f"`{name}` is not in `parameters()`, so it is not moved, trained or saved. Look "
                "at what holds it."
            )
    q.square().sum().backward()
    if idle := [name for name, weight in network.named_parameters() if weight.grad is None]:
        yield f"`{idle[0]}` gets no gradient. Look for a copy that does not keep the graph."
    copy = network_class()
    copy.load_state_dict(network.state_dict())
    if not torch.allclose(copy(obs), q):
        yield "A second network gives other Q-values after it loads `state_dict()`. Print its keys."
    torch.nn.ModuleList([copy]).to("meta")  # inside an agent, a custom `to` is not called
    with ForwardTrace() as trace:
        try:
            copy(obs.to("meta"))
        except RuntimeError:
            if not trace.operations[-1].mixes_devices:
                raise
    if mixed := [operation.name for operation in trace.operations if operation.mixes_devices]:
        yield (
            f"On a second device, `{mixed[0]}` gets a tensor that is still on the CPU. Look at "
            "where each of its tensors is made."
        )


NETWORK = Exercise(
    _observations,
    _moves_as_a_whole,
    "Every part of the network is moved, trained and saved.",
    lessons_own="QNetwork.forward",
)
