"""Checks for exercises in which the learner writes a test or a function, and not an update."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any
from unittest.mock import Mock

import torch
from torch import Tensor, nn

from autograd_clinic.course.exercises.cases import actor_critic, gather_actions
from autograd_clinic.course.exercises.outcome import seeded
from autograd_clinic.course.exercises.verdict import LOOK_FIRST, Verdict, raised
from helpers.envs import Batch
from helpers.training.runs import Agent, Case

LearnerFunction = Callable[..., Any]
OLD_GRADIENT = "the value loss, and an actor with a `.grad` left from an earlier update"


@dataclass(frozen=True)
class CustomCheck:
    """`failures` tries the learner's function, and yields a sentence for what is wrong."""

    failures: Callable[[LearnerFunction], Iterator[str]]
    case: Case = actor_critic
    noun: str = "check"
    when_right: str = "Your check is right in every case that we tried."
    when_wrong: str = "Your check can be fooled."

    def check(self, function: LearnerFunction, is_first: bool = False) -> Verdict:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            try:
                failure = next(self.failures(function), None)
            except Exception as error:
                return Verdict(False, f"Your {self.noun} {raised(error, function)}")
        if failure is None:
            return Verdict(True, self.when_right)
        return Verdict(False, f"{self.when_wrong} {LOOK_FIRST}" if is_first else failure)


def _losses(agent: Agent, batch: Batch) -> dict[str, tuple[Tensor, nn.Module, bool]]:
    """Map each test question to its loss, its network and the right answer."""
    actor, critic = agent.actor, agent.critic
    log_prob = gather_actions(actor(batch.obs).log_softmax(1), batch.action)
    error = batch.returns - critic(batch.obs)[:, 0]
    hidden = critic.layers[:-1](batch.obs)
    attached, detached = (-(log_prob * advantage).mean() for advantage in (error, error.detach()))
    last_layer, frozen = critic.layers[-1](hidden.detach()), deepcopy(critic).requires_grad_(False)
    return {
        "a policy loss with an attached advantage, and the critic": (attached, critic, True),
        "a policy loss with a detached advantage, and the critic": (detached, critic, False),
        "a loss that reaches only the critic's last layer": (last_layer.mean(), critic, True),
        "a loss that reaches only the critic's first layer": (hidden.mean(), critic, True),
        OLD_GRADIENT: (error.square().mean(), actor, False),
        "a loss with no graph": (attached.detach(), critic, False),
        "a frozen network": (attached, frozen, False),
    }


def _try_trains(trains: LearnerFunction) -> Iterator[str]:
    for question in _losses(*seeded(actor_critic)):
        agent, batch = seeded(actor_critic)
        loss, network, answer = _losses(agent, batch)[question]
        if question == OLD_GRADIENT:
            agent.actor(batch.obs).sum().backward()
        before = _gradients(agent)
        try:
            said = bool(trains(loss, network))
        except RuntimeError as error:
            yield f"It should say {answer} for {question}, and it {raised(error, trains)}"
            return
        if said is not answer:
            yield f"It should say {answer} for {question}."
        if _gradients(agent) != before:
            yield "It changes `.grad`, so the next step would apply what it left there."
        try:
            if loss.requires_grad:
                loss.backward()
        except RuntimeError:
            yield "It frees the graph, so the update's own `backward()` fails afterwards."


def _gradients(agent: Any) -> list[Any]:
    return [None if weight.grad is None else weight.grad.tolist() for weight in agent.parameters()]


def _try_stuck(stuck: LearnerFunction) -> Iterator[str]:
    first_layer = ["0.bias", "0.weight"]
    everything = [*first_layer, "2.bias", "2.weight"]
    for fault, answer in {
        "every weight learns": [],
        "the optimizer lacks the first layer, which still gets a gradient": first_layer,
        "the graph is cut after the first layer": first_layer,
        "the first layer is frozen": first_layer,
        "one input is always 0, so only some of a weight's numbers move": [],
        "the optimizer holds a copy of the network": everything,
    }.items():
        torch.default_generator.manual_seed(0)
        network, take_step = _network_where(fault)
        counted = Mock(side_effect=take_step)
        said = stuck(network, counted)
        if counted.call_count != 1:
            yield f"It should take one step, and it takes {counted.call_count}."
        if not isinstance(said, (list, tuple, set)) or sorted(said) != answer:
            yield f"When {fault}, it should return `{answer}`, and it returns `{said}`."


def _network_where(fault: str) -> tuple[nn.Module, Callable[[], None]]:
    network, other = (nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)) for _ in "ab")
    held = other if "copy" in fault else network[2] if "lacks" in fault else network
    optimizer, obs = torch.optim.SGD(held.parameters(), lr=0.1), torch.randn(8, 3)
    if "always 0" in fault:
        obs[:, 0] = 0
    network[0].requires_grad_("frozen" not in fault)

    def take_step() -> None:
        hidden = network[:2](obs)
        optimizer.zero_grad()
        network[2](hidden.detach() if "cut" in fault else hidden).square().mean().backward()
        optimizer.step()

    return network, take_step


TRAINS, STUCK = CustomCheck(_try_trains), CustomCheck(_try_stuck)
