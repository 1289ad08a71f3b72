"""A corridor that can only be solved with memory."""

import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from helpers.envs.base import Batch, BatchedEnv

SIDE, DELAY = 6, 8


class CueRecall(BatchedEnv):
    """The first frame shows a flat or an upright bar. Eight steps later, say which it was.

    An observation is a flattened 6x6 frame followed by the position in the corridor, from 0 to 1.
    Later frames are noise that says nothing of the cue, and actions move nothing, so a policy
    without memory is right half of the time. The last action earns 1 if right and -1 if wrong.
    """

    observation_space = Box(0.0, 1.0, (SIDE * SIDE + 1,))
    action_space = Discrete(2)
    time_limit = DELAY + 1
    side = SIDE

    def build_constants(self) -> None:
        flat_bar = torch.zeros(SIDE, SIDE, device=self.device)
        flat_bar[2:4] = 1.0
        self.cues = torch.stack([flat_bar, flat_bar.T]).flatten(1)

    def initial_state(self) -> Tensor:
        cue = self.integers(2)
        return torch.stack([cue, torch.zeros_like(cue)], dim=1)

    def transition(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cue, position = state.unbind(1)
        answered = position == DELAY
        reward = torch.where(action == cue, 1.0, -1.0) * answered
        return torch.stack([cue, (position + 1).clamp(max=DELAY)], dim=1), reward, answered

    def step(self, action: Tensor) -> Batch:
        step = super().step(action)
        # Observing draws new noise, but an episode that goes on must see the frame it was promised.
        is_over = (step.terminated | step.truncated).unsqueeze(1)
        self.obs = torch.where(is_over, self.obs, step.next_obs)
        return step

    def observe(self, state: Tensor) -> Tensor:
        position = state[:, 1:]
        frame = torch.maximum(
            self.cues[state[:, 0]] * (position == 0), self.uniform(0.0, 0.2, SIDE * SIDE)
        )
        return torch.cat([frame, position / DELAY], dim=1)
