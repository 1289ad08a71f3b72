"""Exercises in which the learner writes a check, which is then tried on known cases."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from autograd_clinic.course.exercises.cases import actor_critic, picked
from autograd_clinic.course.exercises.outcome import Case, seeded
from autograd_clinic.course.exercises.verdict import LOOK_FIRST, Verdict, raised

Check = Callable[..., Any]


@dataclass(frozen=True)
class OwnCheck:
    complaints: Callable[[Check], Iterator[str]]
    case: Case = actor_critic

    def check(self, function: Check, is_first: bool = False) -> Verdict:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            try:
                complaint = next(self.complaints(function), None)
            except Exception as error:
                return Verdict(False, f"Your check {raised(error, function)}")
        if complaint is None:
            return Verdict(True, "Your check is right in every case that we tried.")
        return Verdict(False, f"Your check can be fooled. {LOOK_FIRST}" if is_first else complaint)


def _try_trains(trains: Check) -> Iterator[str]:
    questions = {
        "a policy loss with an attached advantage, and the critic": True,
        "a policy loss with a detached advantage, and the critic": False,
        "the value loss, and the actor": False,
        "a loss that reaches only the critic's last layer": True,
        "the value loss, and an actor with a `.grad` left from an earlier update": False,
    }
    for number, (question, answer) in enumerate(questions.items()):
        agent, batch = seeded(actor_critic)
        log_prob = picked(agent.actor(batch.obs).log_softmax(1), batch.action)
        error = batch.returns - agent.critic(batch.obs)[:, 0]
        head = agent.critic.layers[-1](agent.critic.layers[:-1](batch.obs).detach())
        loss, network = [
            (-(log_prob * error).mean(), agent.critic),
            (-(log_prob * error.detach()).mean(), agent.critic),
            (error.square().mean(), agent.actor),
            (head.square().mean(), agent.critic),
            (error.square().mean(), agent.actor),
        ][number]
        if number == 4:
            agent.actor(batch.obs).sum().backward()
        before = _gradients(agent)
        if bool(trains(loss, network)) is not answer:
            yield f"It should say {answer} for {question}."
        if _gradients(agent) != before:
            yield "It changes `.grad`, so the next step would apply what it left there."
        try:
            loss.backward()
        except RuntimeError:
            yield "It frees the graph, so the update's own `backward()` fails afterwards."


def _gradients(agent: Any) -> list[Any]:
    return [None if weight.grad is None else weight.grad.tolist() for weight in agent.parameters()]


def _try_stuck(stuck: Check) -> Iterator[str]:
    first_layer = ["0.bias", "0.weight"]
    everything = [*first_layer, "2.bias", "2.weight"]
    for fault, answer in {
        "every weight learns": [],
        "the optimizer lacks the first layer, which still gets a gradient": first_layer,
        "the graph is cut after the first layer": first_layer,
        "the optimizer holds a copy of the network": everything,
    }.items():
        torch.default_generator.manual_seed(0)
        said = stuck(*_network_where(fault))
        if not isinstance(said, (list, tuple, set)) or sorted(said) != answer:
            yield f"When {fault}, it should return `{answer}`, and it returns `{said}`."


def _network_where(fault: str) -> tuple[nn.Module, Callable[[], None]]:
    network, other = (nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)) for _ in "ab")
    held = other if "copy" in fault else network[2] if "lacks" in fault else network
    optimizer, obs = torch.optim.SGD(held.parameters(), lr=0.1), torch.randn(8, 3)

    def take_step() -> None:
        hidden = network[:2](obs)
        optimizer.zero_grad()
        network[2](hidden.detach() if "cut" in fault else hidden).square().mean().backward()
        optimizer.step()

    return network, take_step


TRAINS, STUCK = OwnCheck(_try_trains), OwnCheck(_try_stuck)
