"""Records each `step` and `reset` of the outermost environment, in one form for every API."""

import itertools
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch.utils.weak import WeakIdKeyDictionary

from ..facts.graph import Array
from ..facts.numbers import Column, EnvStep
from ..facts.sites import Site
from .arrays import flat_rows
from .env_hooks import EnvApi
from .tracker import Tracker

MAX_BYTES, BYTES_PER_STEP = 32 * 2**20, 300


@dataclass
class _EnvState:
    """What we remember of an environment between its steps."""

    number: int
    obs: Array | None = None
    is_over: Any = False
    is_first: Any = False
    reset_at: Site | None = None
    address: int | None = None


class _StepResult(NamedTuple):
    shown: Array  # what the agent sees next, which may be the start of a new episode
    reached: Array  # where the action led
    reward: Any
    terminated: Any
    truncated: Any
    resets_now: bool  # a copy whose episode has just ended has been reset
    resets_finished: bool  # a copy whose episode had ended was reset, and took no step


class EnvironmentLog:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.numbers = tracker, tracker.recording.numbers
        self.was_reset_inside = False  # during the outermost `step`, as by `Autoreset`
        self.returned_at = 0
        self._states = WeakIdKeyDictionary()
        self._count = itertools.count()
        self._bytes = 0

    def reset(self, api: EnvApi, env: Any, options: Any, result: Any) -> None:
        if api is EnvApi.COURSE:
            return
        state = self._state_of(env)
        obs = result if api is EnvApi.STABLE_BASELINES else result[0]
        mask = options.get("reset_mask", True) if isinstance(options, dict) else True
        state.obs = flat_rows(obs, _num_envs(api, env))
        state.is_over = state.is_over & ~np.array(mask)
        state.is_first = state.is_first | np.array(mask)
        state.reset_at, state.address = self.tracker.locator.here(), _address(obs)
        self._returned()

    def step(self, api: EnvApi, env: Any, action: Array, result: Any, serial: int) -> None:
        state, count = self._state_of(env), _num_envs(api, env)
        returned = self._read(api, env, result, state)
        obs = flat_rows(result.obs, count) if api is EnvApi.COURSE else state.obs
        address = None if api is EnvApi.COURSE else _address(result[0])
        flags = np.zeros((count, len(Column)), np.float32)
        for column, given in enumerate((returned.reward, returned.terminated, returned.truncated)):
            flags[:, column] = flat_rows(given, count)[:, 0]
        flags[:, Column.ONLY_RESETS if returned.resets_finished else Column.AFTER_END] = (
            state.is_over
        )
        flags[:, Column.IS_FIRST] = state.is_first
        if obs is not None and obs.shape == returned.reached.shape:
            space = getattr(env, "single_action_space", None) if api is EnvApi.VECTOR else None
            choices = getattr(space or getattr(env, "action_space", None), "n", 0)
            self._keep(
                EnvStep(
                    env=state.number,
                    site=self.tracker.locator.here(),
                    serial=serial,
                    since=self.returned_at,
                    table=np.hstack([flags, obs, returned.reached, action]),
                    width=obs.shape[1],
                    actions=int(choices) if action.shape[1] == 1 and np.ndim(choices) == 0 else 0,
                    reset_at=state.reset_at,
                    reuses_array=address is not None and address == state.address,
                )
            )
        has_ended = flags[:, Column.TERMINATED] + flags[:, Column.TRUNCATED] > 0
        state.is_first = (has_ended & returned.resets_now) | (flags[:, Column.ONLY_RESETS] > 0)
        state.is_over = has_ended & (not returned.resets_now)
        state.obs, state.address = returned.shown, address
        self._returned()

    def _read(self, api: EnvApi, env: Any, result: Any, state: _EnvState) -> _StepResult:
        """Translate what `step` returned, whatever the API and the autoreset mode."""
        count = _num_envs(api, env)
        if api is EnvApi.COURSE:
            reached = flat_rows(result.next_obs, count)
            ends = result.terminated, result.truncated
            return _StepResult(reached, reached, result.reward, *ends, True, False)
        shown = flat_rows(result[0], count)
        if api is EnvApi.STABLE_BASELINES:
            _, reward, dones, infos = result
            cut = np.array([info.get("TimeLimit.truncated", False) for info in infos]) & dones
            finals = [info.get("terminal_observation") for info in infos]
            return _StepResult(
                shown, _reached(shown, finals), reward, dones & ~cut, cut, True, False
            )
        _, reward, terminated, truncated, info = result
        if api is EnvApi.VECTOR:
            # The metadata can be shared with other environments, so it is only the second choice.
            mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
            is_before_1_0 = sys.modules["gymnasium"].__version__.startswith("0.")
            mode = getattr(mode, "name", "SAME_STEP" if is_before_1_0 else "NEXT_STEP")
            finals = info.get("final_observation" if is_before_1_0 else "final_obs", ())
            reached = _reached(shown, finals)
            now, later = mode == "SAME_STEP", mode == "NEXT_STEP"
            return _StepResult(shown, reached, reward, terminated, truncated, now, later)
        now = self.was_reset_inside and not np.any(state.is_over)
        reached = np.full_like(shown, np.nan) if now else shown
        later = self.was_reset_inside and not now
        return _StepResult(shown, reached, reward, terminated, truncated, now, later)

    def _state_of(self, env: Any) -> _EnvState:
        if env not in self._states:
            self._states[env] = _EnvState(next(self._count))
        return self._states[env]

    def _returned(self) -> None:
        self.tracker.serial += 1  # or calls with no tensor between them would have no order
        self.returned_at = self.tracker.serial

    def _keep(self, step: EnvStep) -> None:
        steps = self.numbers.env_steps
        steps.append(step)
        self.numbers.env_step_count += 1
        self._bytes += step.table.nbytes + BYTES_PER_STEP
        while self._bytes > MAX_BYTES:
            self._bytes -= steps.popleft().table.nbytes + BYTES_PER_STEP


def read_action(api: EnvApi, env: Any, action: Any) -> Array:
    """Copy the action. Call this before the step, which may change the action in place."""
    return flat_rows(action, _num_envs(api, env))


def _num_envs(api: EnvApi, env: Any) -> int:
    return 1 if api is EnvApi.SINGLE else env.num_envs


def _reached(shown: Array, finals: Any) -> Array:
    reached = shown.copy()
    for index, final in enumerate(finals):
        if final is not None:
            row = flat_rows(final, 1)
            reached[index] = row[0] if row.shape[1] == shown.shape[1] else np.nan
    return reached


def _address(obs: Any) -> int | None:
    """Return an array's address. Equal ones only suggest one array: freed memory is reused."""
    return obs.__array_interface__["data"][0] if isinstance(obs, np.ndarray) else None
