"""A three-lane road with rows of parked cars."""

import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from helpers.envs.base import BatchedEnv

LANES, ROW_SPACING = 3, 3
LEFT, STRAIGHT, RIGHT, BRAKE = range(4)
CRASH_REWARD = -10.0


class LaneDriving(BatchedEnv):
    """Steer left, go straight, steer right or brake. Every third row has one free lane.

    An observation is the car's lane (-1, 0 or 1), the distance to the next row of cars, and for
    each lane whether that row blocks it. Moving earns 1 and braking 0. Hitting a car or leaving
    the road earns -10 and ends the episode. The free lane is always within reach, so the best
    possible return is the time limit.
    """

    observation_space = Box(-2.0, float(ROW_SPACING), (2 + LANES,))
    action_space = Discrete(4)
    time_limit = 40

    def build_constants(self) -> None:
        self.lanes = torch.arange(LANES, device=self.device) - 1

    def initial_state(self) -> Tensor:
        lane = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        return torch.stack([lane, lane + ROW_SPACING, self.integers(LANES) - 1], dim=1)

    def transition(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        lane, distance, free_lane = state.unbind(1)
        moving = (action != BRAKE).long()
        lane = lane + moving * (action - STRAIGHT)
        distance = distance - moving
        at_row = distance == 0
        crashed = (lane.abs() > 1) | (at_row & (lane != free_lane))
        distance = distance.masked_fill(at_row, ROW_SPACING)
        free_lane = torch.where(at_row, self.integers(LANES) - 1, free_lane)
        reward = moving.float().masked_fill(crashed, CRASH_REWARD)
        return torch.stack([lane, distance, free_lane], dim=1), reward, crashed

    def observe(self, state: Tensor) -> Tensor:
        return torch.cat([state[:, :2], state[:, 2:] != self.lanes], dim=1).float()
