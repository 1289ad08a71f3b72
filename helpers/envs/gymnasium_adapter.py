"""One copy of a batched task, behind Gymnasium's interface."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.envs.registration import load_env_creator

from helpers.envs.base import BatchedEnv


class GymnasiumAdapter(gymnasium.Env):
    """As with Gymnasium's own tasks, the time limit is a wrapper that `gymnasium.make` adds."""

    def __init__(self, task: type[BatchedEnv]) -> None:
        self.task = task
        # A space has a generator of its own, which two environments must not share.
        self.observation_space = deepcopy(task.observation_space)
        self.action_space = deepcopy(task.action_space)
        self.final_obs: np.ndarray | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.batched = self.task(1, seed=int(self.np_random.integers(2**31)))
        self.batched.time_limit = torch.iinfo(torch.long).max
        self.final_obs = None
        return self.batched.obs[0].numpy().copy(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        array = np.asarray(action)
        is_discrete = isinstance(self.action_space, gymnasium.spaces.Discrete)
        if is_discrete and not self.action_space.contains(array):
            raise ValueError(f"action {action!r} is not in {self.action_space}")
        if self.final_obs is not None:
            gymnasium.logger.warn("The episode has terminated, and stays so until `reset()`.")
            return self.final_obs.copy(), 0.0, True, False, {}
        step = self.batched.step(torch.tensor(array.astype(self.action_space.dtype))[None])[0]
        if step.terminated:
            self.final_obs = step.next_obs.numpy()
        return step.next_obs.numpy().copy(), float(step.reward), bool(step.terminated), False, {}


def make(creator: str, render_mode: None = None) -> gymnasium.Env:
    """Build a task for `gymnasium.make`. `creator` names its class, as "module:Class"."""
    if render_mode is not None:
        # On a TypeError, Stable-Baselines3 asks again without a render mode.
        raise TypeError(f"{creator} does not render; got render_mode={render_mode!r}")
    task: Any = load_env_creator(creator)
    return GymnasiumAdapter(task)


def register(name: str, task: type[BatchedEnv]) -> None:
    """Make the class `task` available to `gymnasium.make` as `AutogradClinic/{name}-v0`."""
    gymnasium.register(
        f"AutogradClinic/{name}-v0",
        f"{__name__}:make",
        max_episode_steps=task.time_limit,
        kwargs={"creator": f"{task.__module__}:{task.__name__}"},
    )
