"""Small random agents and batches for the checks. Plain SGD makes a step show its gradient."""

import torch
from torch import Tensor, nn

from helpers.envs import Batch
from helpers.models import MLP
from helpers.training.runs import Agent

ROWS, GAMMA = 12, 0.9


def sgd(*networks: nn.Module) -> torch.optim.SGD:
    return torch.optim.SGD(nn.ModuleList(networks).parameters(), lr=0.1)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def transitions(features: int, actions: int) -> Batch:
    row = torch.arange(ROWS)
    return Batch(
        obs=torch.randn(ROWS, features),
        action=torch.randint(actions, (ROWS,)),
        reward=torch.randn(ROWS),
        next_obs=torch.randn(ROWS, features),
        terminated=row % 3 == 0,
        truncated=row % 3 == 1,
        returns=torch.randn(ROWS),
        advantage=torch.randn(ROWS),
        log_prob=-0.5 - 0.4 * torch.rand(ROWS),
    )


def actor_critic() -> tuple[Agent, Batch]:
    actor, critic = MLP(4, 8, 2), MLP(4, 8, 1)
    return Agent(actor=actor, critic=critic, optimizer=sgd(actor, critic)), transitions(4, 2)


def online_and_target() -> tuple[Agent, Batch]:
    online = MLP(5, 8, 4)
    return Agent(online=online, target=MLP(5, 8, 4), optimizer=sgd(online)), transitions(5, 4)


def picked(table: Tensor, action: Tensor) -> Tensor:
    return table.gather(-1, action.unsqueeze(-1)).squeeze(-1)


def standardised(x: Tensor) -> Tensor:
    return (x - x.mean()) / (x.std() + 1e-8)


def clipped_surrogate(ratio: Tensor, advantage: Tensor) -> Tensor:
    return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
