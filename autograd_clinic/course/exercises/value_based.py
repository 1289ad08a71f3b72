"""The exercises on TD learning and DQN."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from autograd_clinic.course.exercises.cases import (
    GAMMA,
    agent_of,
    gather_actions,
    online_and_target,
    sgd,
    transitions,
)
from autograd_clinic.course.exercises.checking import Exercise, Failures
from autograd_clinic.course.exercises.gradients import (
    WrongTarget,
    by_row,
    regresses,
    weights_of_terms,
)
from autograd_clinic.course.exercises.tracing import PartStep, Trace, learns, saved_tensors_stay
from helpers.envs import Batch, CartPole, CueRecall, GridWorld, LaneDriving
from helpers.models import MLP, RecurrentQNet
from helpers.training.rollout import collect
from helpers.training.runs import Case, Update, flat

TD_TARGET = "the reward plus the discounted next value"
NO_FUTURE = "Where the episode goes on, the target is only the reward. Look at your mask."
TERMINATED = (
    "On the rows where `terminated` is true, the prediction does not move towards the reward. "
    "Print the reward and your target for such a row."
)
TRUNCATED = (
    f"On the rows where `truncated` is true, the prediction does not move towards {TD_TARGET}. "
    "After a time limit, the next state still has a value. Look at where you use `truncated`."
)
ONLINE_VALUE = "The next value comes from `agent.online`. It should come from `agent.target`."
NOT_DOUBLE = "`agent.target` chooses the next action. In double DQN, `agent.online` does."


def td_target(batch: Batch, next_value: Tensor, gamma: float = GAMMA) -> Tensor:
    return batch.reward + gamma * next_value.detach() * ~batch.terminated


def _has_td_targets(
    trace: Trace, part: str, targets: list[Tensor], wrong_values: dict[str, Tensor]
) -> Failures:
    """Check the regression, and say which kind of row has a wrong target."""
    batch = trace.batch
    goes_on = ~(batch.terminated | batch.truncated)
    wrong_values = wrong_values | {NO_FUTURE: batch.reward}
    mistakes = [WrongTarget(text, target, goes_on) for text, target in wrong_values.items()]
    mistakes += [WrongTarget(TRUNCATED, target, goes_on | batch.terminated) for target in targets]
    mistakes += [WrongTarget(TERMINATED, target, goes_on) for target in targets]
    yield from regresses(trace, part, targets, TD_TARGET, mistakes)


def _td_case() -> tuple[Any, Batch]:
    value, batch = MLP(25, 8, 1), transitions(GridWorld)
    value.layers[-1].get_parameter("bias").data += 0.5  # so that a missing mask makes a difference
    return agent_of(value=value, optimizer=sgd(value)), batch


def _is_td(update: Update, case: Case) -> Failures:
    trace = Trace(update, case)
    yield from learns(trace, "value")
    target = td_target(trace.batch, trace.agent.value(trace.batch.next_obs)[:, 0])
    yield from _has_td_targets(trace, "value", [target], {})


TD = Exercise(_td_case, _is_td)


def is_dqn(
    update: Update, case: Case, must_be_double: bool = False, gamma: float = GAMMA
) -> Failures:
    trace = Trace(update, case)
    agent, batch = trace.agent, trace.batch
    if "target" in trace.reached:
        yield "`agent.target` gets a gradient, and should get none. Print `target.requires_grad`."
    yield from learns(trace, "online")
    online, frozen = agent.online(batch.next_obs), agent.target(batch.next_obs)
    plain = td_target(batch, frozen.amax(1), gamma)
    double = td_target(batch, gather_actions(frozen, online.argmax(1)), gamma)
    mistakes = {ONLINE_VALUE: td_target(batch, online.amax(1), gamma)}
    if must_be_double:
        yield from _has_td_targets(trace, "online", [double], mistakes | {NOT_DOUBLE: plain})
    else:
        yield from _has_td_targets(trace, "online", [plain, double], mistakes)


DOUBLE_DQN = Exercise(online_and_target, partial(is_dqn, must_be_double=True))


def _ends_case() -> tuple[Any, Batch]:
    online, target, batch = MLP(4, 8, 2), MLP(4, 8, 2), transitions(CartPole)
    target.layers[-1].get_parameter("bias").data += 0.5
    batch.reward, batch.steps = 0.1 * batch.reward, torch.ones(len(batch))
    return agent_of(online=online, target=target, optimizer=sgd(online)), batch


ENDS = Exercise(_ends_case, partial(is_dqn, gamma=0.99))


def mystery_loss() -> tuple[Tensor, Any]:
    """Return a DQN loss with a fault, and its agent, for a reader who sees only the graph."""
    agent = agent_of(online=nn.Linear(5, 4), target=nn.Linear(5, 4))
    batch = transitions(LaneDriving)
    q = gather_actions(agent.online(batch.obs), batch.action).detach()
    target = batch.reward + GAMMA * agent.target(batch.next_obs).amax(1) * ~batch.terminated
    return nn.functional.smooth_l1_loss(q, target), agent


@torch.no_grad()
def _episodes_case() -> tuple[Any, Batch]:
    net, env = RecurrentQNet(side=6, actions=2, hidden=8), CueRecall(12)
    net.head.get_parameter("bias").data += 0.5  # so that a missing mask makes a difference
    rollout = collect(env, lambda obs: env.integers(2), env.time_limit)
    episodes = rollout.map(lambda tensor: tensor.transpose(0, 1).contiguous())
    episodes.reward *= 0.3  # inside the range in which a Huber loss is a square
    states = [net.initial_state(len(episodes))]
    for obs in episodes.obs.unbind(1)[:-1]:
        states.append(net(obs, states[-1])[1])
    episodes.h, episodes.c = (torch.stack(half, dim=1) for half in zip(*states))
    return agent_of(net=net, optimizer=sgd(net)), episodes


def _learns_through_time(update: Update, case: Case) -> Failures:
    trace = Trace(update, case)
    yield from learns(trace, "net")
    yield from saved_tensors_stay(update, case)
    net, episodes, steps = trace.agent.net, trace.batch, trace.steps["net"]
    state, outputs = None, []
    for obs in [*episodes.obs.unbind(1), episodes.next_obs[:, -1]]:
        output, state = net(obs, state)
        outputs.append(output)
    q = torch.stack(outputs, dim=1)
    # From here on, the update counts as one step on one flat batch.
    calls = [c for s in steps for c in s.calls]
    gradient = torch.stack([s.gradient for s in steps]).sum(0)
    trace.steps["net"], trace.batch = [PartStep(calls, gradient, gradient)], episodes.flatten()
    target = td_target(episodes, q[:, 1:].amax(2)).flatten()
    yield from _has_td_targets(trace, "net", [target], {})
    at_outputs = by_row(calls, trace.batch.obs).gradient
    whole = torch.autograd.grad(q[:, :-1].flatten(0, 1), list(net.parameters()), at_outputs.float())
    if not weights_of_terms(gradient, flat(list(whole))):
        yield (
            "The gradient of a step's loss does not reach all the earlier steps, so the network "
            "cannot learn what to remember. Look for a state that is detached, or was stored."
        )


RECURRENT = Exercise(_episodes_case, _learns_through_time)


def _soft_update_case() -> tuple[Any, Batch]:
    agent, batch = online_and_target()
    batch.discount = GAMMA * ~batch.terminated
    return agent, batch


def _is_a_soft_update(update: Update, case: Case) -> Failures:
    yield from learns(Trace(update, case), "online")
    agent, batch = case()
    stepped: list[Tensor] = []

    def numbers(part: str) -> Tensor:
        return flat(list(getattr(agent, part).parameters()))

    online, target = numbers("online"), numbers("target")
    agent.optimizer.register_step_post_hook(lambda *_: stepped.append(numbers("online")))
    update(agent, batch)
    weights = [*agent.online.parameters(), *agent.target.parameters()]
    addresses = [weight.data_ptr() for weight in weights]
    if len(set(addresses)) < len(addresses):
        yield "After the update, the two networks share memory. Compare their `data_ptr()`."
    if stepped and not torch.equal(numbers("online"), stepped[-1]):
        yield "`agent.online` changes after its step. Look at which tensor is written in place."
    ways = [end - target for end in (online, numbers("online"))]  # before or after the step
    change = numbers("target") - target
    if not any(torch.allclose(change, 0.05 * way, atol=1e-5) for way in ways):
        yield (
            f"`agent.target` moves {float(change @ ways[1] / (ways[1] @ ways[1])):.0%} of the way "
            "to `agent.online`. Each of its weights should move 5%: look at the averaging."
        )


SOFT_UPDATE = Exercise(
    _soft_update_case,
    _is_a_soft_update,
    "The target network moves 5% of the way, and keeps its own memory.",
    lessons_own="",  # this exercise is meant to call `update`
)
