"""The course's tasks, batched in torch. Importing this package registers them with Gymnasium."""

from helpers.envs.assignment import Assignment
from helpers.envs.base import Batch
from helpers.envs.cartpole import CartPole
from helpers.envs.cue_recall import CueRecall
from helpers.envs.grid_world import GridWorld
from helpers.envs.gymnasium_adapter import register
from helpers.envs.lane_driving import LaneDriving
from helpers.envs.pendulum import Pendulum
from helpers.envs.tips import Tips

__all__ = [
    "Assignment",
    "Batch",
    "CartPole",
    "CueRecall",
    "GridWorld",
    "LaneDriving",
    "Pendulum",
    "Tips",
]

for _task in (Assignment, CartPole, CueRecall, GridWorld, LaneDriving, Pendulum, Tips):
    register(_task.__name__, _task)
