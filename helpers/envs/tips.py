"""A choice that matters little, beside luck that matters a lot."""

import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from helpers.envs.base import BatchedEnv

FAVOURITES = (2, 0, 3, 1, 1, 3, 0, 2, 0, 1, 2, 3)
GUESTS, DISHES = len(FAVOURITES), 4


class Tips(BatchedEnv):
    """Serve one of four dishes to one of twelve guests. Their favourite earns a tip of 1.

    An observation is the guest, one-hot. Each guest also pays a bill of their own, whatever the
    dish, from 0 for the first to `largest_bill` for the last. An episode is one guest.
    """

    observation_space = Box(0.0, 1.0, (GUESTS,))
    action_space = Discrete(DISHES)
    time_limit = 1
    largest_bill = 20.0

    def build_constants(self) -> None:
        self.favourites = torch.tensor(FAVOURITES, device=self.device)
        self.all_obs = torch.eye(GUESTS, device=self.device)

    def initial_state(self) -> Tensor:
        return self.integers(GUESTS).unsqueeze(1)

    def transition(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        guest = state[:, 0]
        bill = self.largest_bill * guest / (GUESTS - 1)
        tip = action == self.favourites[guest]
        return state, bill + tip, torch.ones_like(tip)

    def observe(self, state: Tensor) -> Tensor:
        return self.all_obs[state[:, 0]]
