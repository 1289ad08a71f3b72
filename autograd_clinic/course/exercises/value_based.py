"""The exercises on TD learning and DQN."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from autograd_clinic.course.exercises.cases import (
    GAMMA,
    TinyAgent,
    gather_actions,
    online_and_target,
    sgd,
    transitions,
)
from autograd_clinic.course.exercises.checking import LOSSES, Exercise, Variant
from helpers.envs import Batch, CueRecall, GridWorld, LaneDriving
from helpers.models import MLP, RecurrentQNet
from helpers.training.rollout import collect
from helpers.training.runs import Agent

MASKS = {
    "no mask": "The target goes on past the end of an episode: multiply the next value by "
    "`(1.0 - batch.terminated.float())`.",
    "truncated": "Only a termination ends the target. After a time limit, the future still counts.",
    "inverted mask": "The mask is the wrong way round: it should be 0 where the episode ended.",
    "masked reward": "The last step's reward is real. Mask only the next value.",
}


def masked_target(
    batch: Batch, next_value: Tensor, variant: Variant, discount: Tensor | float = GAMMA
) -> Tensor:
    ends = batch.terminated | batch.truncated if "truncated" in variant else batch.terminated
    goes_on = ends if "inverted mask" in variant else ~ends | ("no mask" in variant)
    reward = batch.reward * (goes_on if "masked reward" in variant else 1)
    return reward + discount * next_value * goes_on


def _td_case() -> tuple[Agent, Batch]:
    value = MLP(25, 8, 1)
    return TinyAgent(value=value, optimizer=sgd(value)), transitions(GridWorld)


def _td(agent: Agent, batch: Batch, variant: Variant) -> None:
    value, next_value = agent.value(batch.obs), agent.value(batch.next_obs)
    if not variant.flags & {"value column", "two columns"}:
        value = value[:, 0]
    if not variant.flags & {"next column", "two columns"}:
        next_value = next_value[:, 0]
    if "wrong side" in variant:
        value = value.detach()
    elif "both attached" not in variant:
        next_value = next_value.detach()
    error = value - masked_target(batch, next_value, variant)
    variant.optimizer_step(agent.optimizer, value=variant.regression(error))


_BROADCASTS = "A `[B, 1]` value meets a `[B]` reward, and broadcasts. Keep the `squeeze(-1)`."
TD = Exercise(
    _td_case,
    _td,
    (LOSSES,),
    (
        {
            "wrong side": "The prediction is cut and the target is attached. Swap them.",
            "both attached": "The target is attached, so it is trained too. Detach it.",
        },
        MASKS,
        dict.fromkeys(("value column", "next column", "two columns"), _BROADCASTS),
    ),
    {
        "does not require grad": "The loss has no graph: the prediction is still cut off.",
        "numpy()": "NumPy cannot hold a graph. Stay in PyTorch from the network to the loss.",
    },
)


def dqn(agent: Agent, batch: Batch, variant: Variant, discount: Tensor | float = GAMMA) -> None:
    """The DQN update, with any of the mistakes that the exercises know."""
    with torch.set_grad_enabled("attached" in variant):
        chooser = agent.online if "double" in variant else agent.target
        judge = agent.online if "online values" in variant else agent.target
        next_value = gather_actions(judge(batch.next_obs), chooser(batch.next_obs).argmax(1))
    q = agent.online(batch.obs)
    now = q.amax(1) if "no gather" in variant else gather_actions(q, batch.action)
    now = now.unsqueeze(1) if "column" in variant else now
    target = masked_target(batch, next_value, variant, discount)
    variant.optimizer_step(agent.optimizer, online=variant.regression(now - target))


def _double_dqn(agent: Agent, batch: Batch, variant: Variant) -> None:
    """In this exercise, leaving out `dqn`'s flag "double" is a mistake, and not a choice."""
    flags = set(variant.flags)
    if "swapped" in variant:
        flags.add("online values")
    elif "not double" not in variant:
        flags.add("double")
    dqn(agent, batch, replace(variant, flags=frozenset(flags)))


DOUBLE_DQN = Exercise(
    online_and_target,
    _double_dqn,
    (LOSSES,),
    (
        {
            "attached": "The target is attached: gradients pile up in `agent.target`. `.eval()` "
            "does not stop that."
        },
        {
            "no gather": "The loss trains the best action's value, not the action that was taken.",
            "column": "`gather` returns a `[B, 1]` column, which broadcasts against the target.",
        },
        dict.fromkeys(
            ("not double", "online values", "swapped"),
            "In double DQN, the online network chooses the next action, and the target values it.",
        ),
        MASKS,
    ),
    {"does not require grad": "The loss has no graph: you cut the prediction too."},
)


def mystery_loss() -> tuple[Tensor, Agent]:
    """Return a DQN loss with a fault, and its agent, for a reader who sees only the graph."""
    agent = TinyAgent(online=nn.Linear(5, 4), target=nn.Linear(5, 4))
    batch = transitions(LaneDriving)
    q = gather_actions(agent.online(batch.obs), batch.action).detach()
    target = batch.reward + GAMMA * agent.target(batch.next_obs).amax(1) * ~batch.terminated
    return nn.functional.smooth_l1_loss(q, target), agent


def _episodes_case() -> tuple[Agent, Batch]:
    net, env = RecurrentQNet(side=6, actions=2, hidden=8), CueRecall(12)
    rollout = collect(env, lambda obs: env.integers(2), env.time_limit)
    episodes = rollout.map(lambda tensor: tensor.transpose(0, 1).contiguous())
    _store_states(agent := TinyAgent(net=net, optimizer=sgd(net)), episodes)
    return agent, episodes


@torch.no_grad()
def _store_states(agent: Agent, episodes: Batch) -> None:
    states = [agent.net.initial_state(len(episodes))]
    for obs in episodes.obs.unbind(1)[:-1]:
        states.append(agent.net(obs, states[-1])[1])
    episodes.h, episodes.c = (torch.stack(half, dim=1) for half in zip(*states))


def _recurrent(agent: Agent, episodes: Batch, variant: Variant) -> None:
    state, losses = None, []
    for t in range(episodes.obs.shape[1]):
        step = episodes[:, t]
        q, state = agent.net(step.obs, state)
        next_value = agent.net(step.next_obs, state)[0].amax(1).detach()
        error = gather_actions(q, step.action) - masked_target(step, next_value, variant)
        losses.append(variant.regression(error))
        if "detached" in variant or "stepping" in variant:
            state = state[0].detach(), state[1].detach()
        if "half detached" in variant:
            state = state[0].detach(), state[1]
        if "stepping" in variant:
            variant.optimizer_step(agent.optimizer, net=losses[-1])
    if "stepping" not in variant:
        total = losses[-1] if "last only" in variant else torch.stack(losses).sum()
        variant.optimizer_step(agent.optimizer, net=total)


_FORGETS = (
    "Each step starts from a detached or stored state. That stops the error, but no gradient "
    "travels back in time, so the network cannot learn what to remember."
)
RECURRENT = Exercise(
    _episodes_case,
    _recurrent,
    (LOSSES,),
    (
        dict.fromkeys(("detached", "stepping"), _FORGETS)
        | {"half detached": "`h` is detached, so part of the gradient cannot go back in time."},
        {"last only": "Only the last step's loss is trained. Add up the losses of all the steps."},
        {"no mask": MASKS["no mask"]},
    ),
    {
        "a second time": "The state carries a graph into the next step, after it was freed.",
        "inplace operation": "`retain_graph=True` keeps a graph whose weights have changed.",
    },
    refresh=_store_states,
)


def _soft_update_case() -> tuple[Agent, Batch]:
    agent, batch = online_and_target()
    batch.discount = GAMMA * ~batch.terminated
    return agent, batch


def _soft_update(agent: Agent, batch: Batch, variant: Variant) -> None:
    if "average first" in variant:
        _average(agent, variant)
    dqn(agent, batch, variant)
    if "average first" not in variant:
        _average(agent, variant)


def _average(agent: Agent, variant: Variant) -> None:
    for slow, fast in zip(agent.target.parameters(), agent.online.parameters()):
        if "pulled back" in variant:
            fast.data.lerp_(slow.data, 0.95)
        if "shared" in variant:
            slow.data = fast.data
        else:
            is_hard = "hard" in variant or "pulled back" in variant
            slow.data.lerp_(fast.data, 1.0 if is_hard else 0.95 if "swapped" in variant else 0.05)


SOFT_UPDATE = Exercise(
    _soft_update_case,
    _soft_update,
    (LOSSES, ("", "double"), ("", "average first")),
    (
        {
            "shared": "After one update the two networks share memory, so the target moves with "
            "every step.",
            "swapped": "The target moves 95% of the way. It should move 5%.",
            "hard": "The target jumps all the way to the online network. It should move 5%.",
        },
        {"pulled back": "The online network is pulled back towards the target. Leave it alone."},
    ),
    {"leaf Variable": "Write to the target's weights under `torch.no_grad()`."},
)
