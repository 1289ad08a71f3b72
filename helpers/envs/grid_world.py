"""A maze small enough to solve exactly."""

from collections.abc import Callable

import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from helpers.envs.base import BatchedEnv

MAZE = ("...#G", ".#.#.", ".#...", ".###.", ".....")
SIDE = len(MAZE)
CELLS = "".join(MAZE)
GOAL = CELLS.index("G")
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


def _destination(cell: int, move: tuple[int, int]) -> int:
    row, column = cell // SIDE + move[0], cell % SIDE + move[1]
    is_open = 0 <= row < SIDE and 0 <= column < SIDE and MAZE[row][column] != "#"
    return row * SIDE + column if is_open else cell


class GridWorld(BatchedEnv):
    """Walk up, right, down or left from a random cell. Reaching the goal earns 1 and ends it.

    An observation is the cell, one-hot.
    """

    observation_space = Box(0.0, 1.0, (len(CELLS),))
    action_space = Discrete(len(MOVES))
    time_limit = 16

    def build_constants(self) -> None:
        cells = range(len(CELLS))
        self.destinations = torch.tensor(
            [[_destination(cell, move) for move in MOVES] for cell in cells], device=self.device
        )
        self.starts = torch.tensor([c for c in cells if CELLS[c] == "."], device=self.device)
        self.all_obs = torch.eye(len(CELLS), device=self.device)

    def initial_state(self) -> Tensor:
        return self.starts[self.integers(len(self.starts))].unsqueeze(1)

    def transition(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cell = self.destinations[state[:, 0], action]
        return cell.unsqueeze(1), (cell == GOAL).float(), cell == GOAL

    def observe(self, state: Tensor) -> Tensor:
        return self.all_obs[state[:, 0]]

    def _look_ahead(self, values: Tensor, gamma: float) -> Tensor:
        return torch.where(self.destinations == GOAL, 1.0, gamma * values[self.destinations])

    def greedy_policy(self, values: Tensor, gamma: float) -> Callable[[Tensor], Tensor]:
        """Step to the best neighbour, given one value for each cell."""
        best_move = self._look_ahead(values, gamma).argmax(dim=1)
        return lambda obs: best_move[obs.argmax(dim=1)]

    def exact_values(self, gamma: float) -> Tensor:
        """Each cell's optimal value, by dynamic programming."""
        values = torch.zeros(len(CELLS), device=self.device)
        for _ in CELLS:
            values = self._look_ahead(values, gamma).amax(dim=1)
        return values
