"""The exercises of lessons 14 to 16, on targets, returns and observations."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from autograd_clinic.course.exercises.cases import TinyAgent, sgd, transitions
from autograd_clinic.course.exercises.checking import LOSSES, Exercise, Variant
from autograd_clinic.course.exercises.custom_checks import CustomCheck, LearnerFunction
from autograd_clinic.course.exercises.outcome import seeded
from autograd_clinic.course.exercises.value_based import MASKS, dqn
from helpers.envs import Batch, CartPole
from helpers.models import MLP
from helpers.training.rollout import collect, sampling
from helpers.training.runs import Agent

GAMMA = 0.99  # as in these lessons


def _ends_case() -> tuple[Agent, Batch]:
    online, target = MLP(4, 8, 2), MLP(4, 8, 2)
    target.layers[-1].get_parameter("bias").data += 0.5
    batch = transitions(CartPole)
    batch.steps = 1.0 + torch.arange(len(batch)) % 4
    batch.reward = 0.1 * (1 - GAMMA**batch.steps) / (1 - GAMMA)
    return TinyAgent(online=online, target=target, optimizer=sgd(online)), batch


def _ends(agent: Agent, batch: Batch, variant: Variant) -> None:
    dqn(agent, batch, variant, discount=GAMMA**batch.steps)


ENDS = Exercise(
    _ends_case,
    _ends,
    (LOSSES, ("", "double")),
    (
        {flag: MASKS[flag] for flag in ("no mask", "truncated", "inverted mask")},
        {"masked reward": MASKS["masked reward"]},
    ),
)


def _short_episodes() -> tuple[Agent, CartPole]:
    """Make an agent, and a CartPole in which some episodes terminate and some are cut."""
    actor, critic, env = MLP(4, 8, 2), MLP(4, 8, 1), CartPole(6)
    critic.layers[-1].get_parameter("bias").data += 3.0
    env.time_limit = 16
    return TinyAgent(actor=actor, critic=critic, optimizer=sgd(actor, critic)), env


def rollout_case() -> tuple[Agent, Batch]:
    agent, env = _short_episodes()
    return agent, collect(env, sampling(agent.actor), 40)


_RETURNS = {
    "reversed": "The returns come out last step first. Put them back in the order of the steps.",
    "no ends": "What is carried back runs on across the end of an episode. Stop it there.",
    "no limit": "What is carried back stops at a termination, but not at a time limit. The next "
    "row belongs to a new episode there too.",
}


def _returns(agent: Agent, memory: Batch, mistakes: set[str]) -> Tensor:
    value, next_value = (agent.critic(obs)[..., 0] for obs in (memory.obs, memory.next_obs))
    errors = memory.reward + GAMMA * next_value * ~memory.terminated - value
    ends = memory.terminated | (memory.truncated & ("no limit" not in mistakes))
    carried = GAMMA * (~ends | ("no ends" in mistakes))
    advantages = errors.clone()
    for t in reversed(range(len(memory) - 1)):
        advantages[t] += carried[t] * advantages[t + 1]
    return value + (advantages.flip(0) if "reversed" in mistakes else advantages)


def _try_returns(returns_of: LearnerFunction) -> Iterator[str]:
    agent, memory = seeded(rollout_case)
    theirs = returns_of(agent, memory.map(Tensor.clone))
    if not isinstance(theirs, Tensor) or theirs.shape != memory.reward.shape:
        yield "It should return a tensor with the shape of `memory.reward`."
    if theirs.requires_grad:
        yield "The returns are attached to the critic. Compute them under `torch.no_grad()`."
    for flags in product(("", "no ends", "no limit"), ("", "reversed")):
        if torch.allclose(theirs, _returns(agent, memory, set(flags)), atol=1e-3):
            if any(flags):
                yield " Also: ".join(_RETURNS[flag] for flag in flags if flag)
            return
    is_off = ~torch.isclose(theirs, _returns(agent, memory, set()), atol=1e-3)
    yield f"{int(is_off.sum())} of {is_off.numel()} returns are wrong. Work a few out by hand."


def _try_play(play: LearnerFunction) -> Iterator[str]:
    agent, env = seeded(_short_episodes)
    seen: list[Tensor] = []
    steps: list[Batch] = []
    take_step = env.step

    def step(action: Tensor) -> Batch:
        steps.append(take_step(action))
        return steps[-1].map(Tensor.clone)

    env.step = step  # type: ignore[method-assign]
    agent.actor.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone()))
    rollout = play(agent, env, Tensor.clone)
    if len(steps) <= env.time_limit or len(seen) != len(steps) or not isinstance(rollout, Batch):
        yield "It should play 32 steps, ask the actor once for each, and return their `Batch`."
    truth = Batch.stack(steps)
    failures = []
    if (is_off := (torch.stack(seen) != truth.obs).any(-1)).any():
        is_after_an_end = (truth.terminated | truth.truncated).roll(1, 0)
        failures.append(
            "After an episode ends, the actor is shown where it ended, and not the new start."
            if is_after_an_end[is_off].all()
            else "The actor is not shown the environment's newest observation."
        )
    stored = getattr(rollout, "obs", truth.obs[:0])
    if torch.equal(stored[:-1], torch.stack(seen)[1:]):
        failures.append("Each step is stored with the observation that came after it.")
    elif not torch.equal(stored, torch.stack(seen)):
        failures.append("The stored observations are not the ones that the actor was shown.")
    for name, column in vars(truth).items():
        if name != "obs" and not torch.equal(getattr(rollout, name, column[:0]), column):
            failures.append(f"The stored `{name}` is not the environment's.")
    if failures:
        yield " Also: ".join(failures)


_NOT_YET = "Your function runs, but does not do what is asked."
RETURNS = CustomCheck(_try_returns, rollout_case, "function", "Every return is right.", _NOT_YET)
PLAY = CustomCheck(
    _try_play, _short_episodes, "function", "Every row is as it was played.", _NOT_YET
)
