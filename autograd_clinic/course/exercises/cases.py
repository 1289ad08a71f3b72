"""Tiny agents and real batches, on which the exercises are checked. They use SGD, for clarity."""

from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor, nn

from helpers.envs import Batch, CartPole, LaneDriving
from helpers.envs.base import BatchedEnv
from helpers.models import MLP
from helpers.training.rollout import collect, lambda_returns
from helpers.training.runs import Agent

ROWS, GAMMA = 12, 0.9


class TinyAgent(Agent):
    """An agent whose weights can be listed like a module's, as the lessons teach."""

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        networks = {name: part for name, part in vars(self).items() if isinstance(part, nn.Module)}
        yield from nn.ModuleDict(networks).named_parameters()
        yield from ((name, part) for name, part in vars(self).items() if isinstance(part, Tensor))

    def parameters(self) -> Iterator[Tensor]:
        return (weight for _, weight in self.named_parameters())


def sgd(*networks: nn.Module, rate: float = 0.1) -> torch.optim.SGD:
    return torch.optim.SGD(nn.ModuleList(networks).parameters(), lr=rate)


def transitions(task: type[BatchedEnv]) -> Batch:
    """Return twelve random steps: terminated, truncated and ordinary ones, in turn."""
    return _transitions(task).map(Tensor.clone)


@cache
def _transitions(task: type[BatchedEnv]) -> Batch:
    env = task(64)
    env.time_limit = min(env.time_limit, 16 if task is CartPole else 4)

    def act(obs: Tensor) -> Tensor:
        if task.action_space.shape:
            return env.uniform(-1.0, 1.0, *task.action_space.shape)
        return env.integers(task.action_space.n)  # type: ignore[attr-defined]

    rollout = collect(env, act, 2 * env.time_limit)
    rollout.returns = lambda_returns(rollout, lambda obs: 0 * obs[..., 0], GAMMA, lam=1.0)
    steps = rollout.flatten()
    ordinary = ~(steps.terminated | steps.truncated)
    sorts = [steps.terminated, steps.truncated & ~steps.terminated, ordinary]
    pools = [(sort | ~sort.any()).nonzero()[:, 0] for sort in sorts]
    rows = [pools[row % 3][len(pools[row % 3]) * row // ROWS] for row in range(ROWS)]
    return steps[torch.stack(rows)]


@torch.no_grad()
def set_on_policy_columns(agent: Agent, batch: Batch) -> None:
    """Give the batch the log-probabilities and advantages of the agent as it is now."""
    batch.log_prob = gather_actions(agent.actor(batch.obs).log_softmax(1), batch.action)
    batch.advantage = batch.returns - (
        agent.critic(batch.obs)[:, 0] if hasattr(agent, "critic") else batch.returns.mean()
    )


def actor_critic() -> tuple[Agent, Batch]:
    actor, critic = MLP(4, 8, 2), MLP(4, 8, 1)
    agent = TinyAgent(actor=actor, critic=critic, optimizer=sgd(actor, critic))
    set_on_policy_columns(agent, batch := transitions(CartPole))
    return agent, batch


def online_and_target() -> tuple[Agent, Batch]:
    online = MLP(5, 8, 4)
    agent = TinyAgent(online=online, target=MLP(5, 8, 4), optimizer=sgd(online))
    batch = transitions(LaneDriving)
    batch.reward *= 0.05  # or a Huber loss would have the same slope for every crash, masked or not
    return agent, batch


def gather_actions(table: Tensor, action: Tensor) -> Tensor:
    return table.gather(-1, action.unsqueeze(-1)).squeeze(-1)


def standardised(x: Tensor) -> Tensor:
    return (x - x.mean()) / (x.std() + 1e-8)


def clipped_surrogate(ratio: Tensor, advantage: Tensor) -> Tensor:
    return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
