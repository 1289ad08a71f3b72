"""The exercises on TD learning and DQN."""

import torch
from torch.nn.functional import smooth_l1_loss

from autograd_clinic.course.exercises.cases import (
    GAMMA,
    descend,
    online_and_target,
    picked,
    sgd,
    transitions,
)
from autograd_clinic.course.exercises.checking import Exercise
from helpers.envs import Batch
from helpers.models import MLP, RecurrentQNet
from helpers.training.runs import Agent

NO_MASK = "The target goes on past the end of an episode: multiply by `~batch.terminated`."
TRUNCATED = "Only a termination ends the target. After a time limit, the future still counts."


def _continues(batch: Batch, variant: str) -> torch.Tensor:
    if variant == "no mask":
        return torch.ones_like(batch.terminated)
    return ~(batch.terminated | batch.truncated) if variant == "truncated" else ~batch.terminated


def _td_case() -> tuple[Agent, Batch]:
    value = MLP(25, 8, 1)
    return Agent(value=value, optimizer=sgd(value)), transitions(25, 4)


def _td(agent: Agent, batch: Batch, variant: str) -> None:
    now, then = agent.value(batch.obs)[:, 0], agent.value(batch.next_obs)[:, 0]
    now = now.detach() if variant == "wrong side" else now
    then = then if variant in ("wrong side", "both attached") else then.detach()
    target = batch.reward + GAMMA * then * _continues(batch, variant)
    descend(agent.optimizer, (now - target).square().mean())


TD = Exercise(
    _td_case,
    _td,
    {
        "wrong side": "The prediction is cut and the target is attached. Swap them.",
        "both attached": "The target is attached, so it is trained too. Detach it.",
        "no mask": NO_MASK,
        "truncated": TRUNCATED,
    },
    {"does not require grad": "The loss has no graph: the prediction is still cut off."},
)


def _double_dqn(agent: Agent, batch: Batch, variant: str) -> None:
    with torch.set_grad_enabled("attached" in variant):
        then = picked(agent.target(batch.next_obs), agent.online(batch.next_obs).argmax(1))
    q = agent.online(batch.obs)
    now = q.amax(1) if "no gather" in variant else picked(q, batch.action)
    target = batch.reward + GAMMA * then * _continues(batch, variant)
    descend(agent.optimizer, smooth_l1_loss(now, target))


_ATTACHED = (
    "The target is attached: gradients pile up in `agent.target`. `.eval()` does not stop that."
)
DOUBLE_DQN = Exercise(
    online_and_target,
    _double_dqn,
    {
        "attached": _ATTACHED,
        "attached, no gather": _ATTACHED + " There is a second mistake too, in the prediction.",
        "no gather": "The loss trains the best action's value, not the action that was taken.",
        "no mask": NO_MASK,
        "truncated": TRUNCATED,
    },
    {"does not require grad": "The loss has no graph: you cut the prediction too."},
)


def _episodes_case() -> tuple[Agent, Batch]:
    net = RecurrentQNet(side=6, actions=2, hidden=8)
    steps = Batch.stack([transitions(37, 2) for _ in range(4)], dim=1)
    return Agent(net=net, optimizer=sgd(net)), steps


def _recurrent(agent: Agent, batch: Batch, variant: str) -> None:
    state, total = None, torch.zeros(())
    steps = batch.obs.shape[1]
    for t in range(steps):
        q, state = agent.net(batch.obs[:, t], state)
        then = agent.net(batch.next_obs[:, t], state)[0].amax(1).detach()
        target = batch.reward[:, t] + GAMMA * then * ~batch.terminated[:, t]
        loss = smooth_l1_loss(picked(q, batch.action[:, t]), target)
        if variant.startswith("detached"):
            state = state[0].detach(), state[1].detach()
        if variant == "detached, stepping":
            descend(agent.optimizer, loss)
        total = loss if variant == "last only" else total + loss
    if variant != "detached, stepping":
        descend(agent.optimizer, total / steps if variant.endswith("mean") else total)


_FORGETS = (
    "The state is detached at every step. That stops the error, but no gradient travels back in "
    "time, so the network cannot learn what to remember."
)
RECURRENT = Exercise(
    _episodes_case,
    _recurrent,
    {
        "detached": _FORGETS,
        "detached, mean": _FORGETS,
        "detached, stepping": _FORGETS,
        "last only": "Only the last step's loss is trained. Add up the losses of all the steps.",
    },
    {
        "a second time": "The state carries a graph into the next step, after it was freed.",
        "inplace operation": "`retain_graph=True` keeps a graph whose weights have changed.",
    },
    also_right=("mean",),
)


def _soft_update_case() -> tuple[Agent, Batch]:
    agent, batch = online_and_target()
    batch.discount = GAMMA * ~batch.terminated
    return agent, batch


def _soft_update(agent: Agent, batch: Batch, variant: str) -> None:
    with torch.no_grad():
        then = picked(agent.target(batch.next_obs), agent.online(batch.next_obs).argmax(1))
    error = picked(agent.online(batch.obs), batch.action) - batch.reward - batch.discount * then
    descend(agent.optimizer, error.square().mean())
    for slow, fast in zip(agent.target.parameters(), agent.online.parameters()):
        if variant.startswith("pulled back"):
            fast.data.lerp_(slow.data, 0.95)
        if variant.endswith("shared"):
            slow.data = fast.data
        else:
            share = {"": 0.05, "swapped": 0.95}.get(variant, 1.0)
            slow.data.lerp_(fast.data, share)


_SHARED = "After one update the two networks share memory, so the target moves with every step."
SOFT_UPDATE = Exercise(
    _soft_update_case,
    _soft_update,
    {
        "pulled back, shared": _SHARED,
        "shared": _SHARED,
        "pulled back": "The online network is pulled back towards the target. Leave it alone.",
        "swapped": "The target moves 95% of the way. It should move 5%.",
        "hard": "The target jumps all the way to the online network. It should move 5%.",
    },
    {"leaf Variable": "Write to the target's weights under `torch.no_grad()`."},
)
