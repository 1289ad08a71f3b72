"""Rollouts, replay, runs over seeds, evaluation and the choice of device."""

from helpers.training.cuda_graph import collector
from helpers.training.device import prepare
from helpers.training.evaluation import evaluate, greedy
from helpers.training.optimizers import adam, decay, soft_update
from helpers.training.replay import Replay
from helpers.training.rollout import (
    collect,
    epsilon_greedy,
    explore,
    lambda_returns,
    multi_step,
    sampling,
)
from helpers.training.runs import Goal, Snapshot, median_peak, seeds

# The diagnosis names a network after the reader's variable, and not after an argument of ours.
__clinic_skip_names__ = True

__all__ = [
    "Goal",
    "Replay",
    "Snapshot",
    "adam",
    "collect",
    "collector",
    "decay",
    "epsilon_greedy",
    "evaluate",
    "explore",
    "greedy",
    "lambda_returns",
    "median_peak",
    "multi_step",
    "prepare",
    "sampling",
    "seeds",
    "soft_update",
]
