"""Gymnasium's CartPole-v1, batched."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from helpers.envs.base import BatchedEnv

GRAVITY, FORCE, SECONDS_PER_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
POLE_MOMENT = POLE_MASS * HALF_LENGTH / TOTAL_MASS
MAX_POSITION, MAX_ANGLE = 2.4, math.radians(12)
_BOUNDS = np.array([2 * MAX_POSITION, np.inf, 2 * MAX_ANGLE, np.inf], dtype=np.float32)


class CartPole(BatchedEnv):
    """Push a cart left or right to keep its pole up. Each step earns 1, for at most 500 steps."""

    observation_space = Box(-_BOUNDS, _BOUNDS)
    action_space = Discrete(2)
    time_limit = 500
    # The angle matters most and is the smallest number, so networks read it ten times as large.
    input_scale = (1.0, 1.0, 10.0, 1.0)

    def build_constants(self) -> None:
        self.pushes = torch.tensor([-FORCE, FORCE], device=self.device) / TOTAL_MASS
        self.limits = torch.tensor(
            [MAX_POSITION, math.inf, MAX_ANGLE, math.inf], device=self.device
        )
        self.minus_poles_inertia = torch.full_like(self.pushes[0], -HALF_LENGTH * 4 / 3)
        self.reward = torch.ones(self.num_envs, device=self.device)
        self.start_scale = torch.ones(4, device=self.device)  # Gymnasium's starts are this narrow

    def initial_state(self) -> Tensor:
        return self.uniform(-0.05, 0.05, 4).mul_(self.start_scale)

    def transition(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # At this size the cost is the number of calls, so each addcmul does a product and a sum.
        _, speed, angle, spin = state.unbind(1)
        sin, cos = angle.sin(), angle.cos()
        drive = self.pushes.index_select(0, action).addcmul_(spin * spin, sin, value=POLE_MOMENT)
        minus_inertia = self.minus_poles_inertia.addcmul(cos, cos, value=POLE_MOMENT)
        spin_change = (cos * drive).sub_(sin, alpha=GRAVITY).div_(minus_inertia)
        speed_change = drive.addcmul_(spin_change, cos, value=-POLE_MOMENT)
        rates = torch.stack([speed, speed_change, spin, spin_change], dim=1)
        state = state.add(rates, alpha=SECONDS_PER_STEP)
        return state, self.reward, (state.abs() > self.limits).any(dim=1)
