"""Records what the outermost environment was told, and what it answered."""

import itertools
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch.utils.weak import WeakIdKeyDictionary

from autograd_clinic.diagnosis.facts.graph import Array
from autograd_clinic.diagnosis.facts.numbers import Column, EnvStep
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.recorder.arrays import flat_rows
from autograd_clinic.diagnosis.recorder.env_hooks import Family
from autograd_clinic.diagnosis.recorder.tracker import Tracker

MOST_BYTES, BYTES_PER_STEP = 32 * 2**20, 300


@dataclass
class _Copies:
    """Where each copy of one environment's task stands."""

    number: int
    obs: Array | None = None
    is_over: Any = False
    is_first: Any = False
    reset_at: Site | None = None
    address: int | None = None


class _Answer(NamedTuple):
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
        self._copies = WeakIdKeyDictionary()
        self._count = itertools.count()
        self._bytes = 0

    def reset(self, family: Family, env: Any, options: Any, result: Any) -> None:
        if family is Family.COURSE:
            return
        copies = self._copies_of(env)
        obs = result if family is Family.STABLE_BASELINES else result[0]
        mask = options.get("reset_mask", True) if isinstance(options, dict) else True
        copies.obs = flat_rows(obs, _count_of(family, env))
        copies.is_over = copies.is_over & ~np.array(mask)
        copies.is_first = copies.is_first | np.array(mask)
        copies.reset_at, copies.address = self.tracker.locator.here(), _address(obs)
        self._returned()

    def step(self, family: Family, env: Any, action: Array, result: Any, serial: int) -> None:
        copies, count = self._copies_of(env), _count_of(family, env)
        answer = self._read(family, env, result, copies)
        obs = flat_rows(result.obs, count) if family is Family.COURSE else copies.obs
        address = None if family is Family.COURSE else _address(result[0])
        flags = np.zeros((count, len(Column)), np.float32)
        for column, given in enumerate((answer.reward, answer.terminated, answer.truncated)):
            flags[:, column] = flat_rows(given, count)[:, 0]
        flags[:, Column.ONLY_RESETS if answer.resets_finished else Column.AFTER_END] = (
            copies.is_over
        )
        flags[:, Column.IS_FIRST] = copies.is_first
        if obs is not None and obs.shape == answer.reached.shape:
            space = getattr(env, "single_action_space", None) if family is Family.VECTOR else None
            choices = getattr(space or getattr(env, "action_space", None), "n", 0)
            self._keep(
                EnvStep(
                    env=copies.number,
                    site=self.tracker.locator.here(),
                    serial=serial,
                    since=self.returned_at,
                    table=np.hstack([flags, obs, answer.reached, action]),
                    width=obs.shape[1],
                    actions=int(choices) if action.shape[1] == 1 and np.ndim(choices) == 0 else 0,
                    reset_at=copies.reset_at,
                    reuses_array=address is not None and address == copies.address,
                )
            )
        has_ended = flags[:, Column.TERMINATED] + flags[:, Column.TRUNCATED] > 0
        copies.is_first = (has_ended & answer.resets_now) | (flags[:, Column.ONLY_RESETS] > 0)
        copies.is_over = has_ended & (not answer.resets_now)
        copies.obs, copies.address = answer.shown, address
        self._returned()

    def _read(self, family: Family, env: Any, result: Any, copies: _Copies) -> _Answer:
        count = _count_of(family, env)
        if family is Family.COURSE:
            reached = flat_rows(result.next_obs, count)
            ends = result.terminated, result.truncated
            return _Answer(reached, reached, result.reward, *ends, True, False)
        shown = flat_rows(result[0], count)
        if family is Family.STABLE_BASELINES:
            _, reward, dones, infos = result
            cut = np.array([info.get("TimeLimit.truncated", False) for info in infos]) & dones
            finals = [info.get("terminal_observation") for info in infos]
            return _Answer(shown, _reached(shown, finals), reward, dones & ~cut, cut, True, False)
        _, reward, terminated, truncated, info = result
        if family is Family.VECTOR:
            # The metadata can be shared with other environments, so it is only the second choice.
            mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
            is_before_1_0 = sys.modules["gymnasium"].__version__.startswith("0.")
            mode = getattr(mode, "name", "SAME_STEP" if is_before_1_0 else "NEXT_STEP")
            finals = info.get("final_observation" if is_before_1_0 else "final_obs", ())
            reached = _reached(shown, finals)
            now, later = mode == "SAME_STEP", mode == "NEXT_STEP"
            return _Answer(shown, reached, reward, terminated, truncated, now, later)
        now = self.was_reset_inside and not np.any(copies.is_over)
        reached = np.full_like(shown, np.nan) if now else shown
        later = self.was_reset_inside and not now
        return _Answer(shown, reached, reward, terminated, truncated, now, later)

    def _copies_of(self, env: Any) -> _Copies:
        if env not in self._copies:
            self._copies[env] = _Copies(next(self._count))
        return self._copies[env]

    def _returned(self) -> None:
        self.tracker.serial += 1  # or calls with no tensor between them would have no order
        self.returned_at = self.tracker.serial

    def _keep(self, step: EnvStep) -> None:
        steps = self.numbers.env_steps
        steps.append(step)
        self.numbers.env_step_count += 1
        self._bytes += step.table.nbytes + BYTES_PER_STEP
        while self._bytes > MOST_BYTES:
            self._bytes -= steps.popleft().table.nbytes + BYTES_PER_STEP


def read_action(family: Family, env: Any, action: Any) -> Array:
    """Before the step, which may change it."""
    return flat_rows(action, _count_of(family, env))


def _count_of(family: Family, env: Any) -> int:
    return 1 if family is Family.SINGLE else env.num_envs


def _reached(shown: Array, finals: Any) -> Array:
    reached = shown.copy()
    for index, final in enumerate(finals):
        if final is not None:
            row = flat_rows(final, 1)
            reached[index] = row[0] if row.shape[1] == shown.shape[1] else np.nan
    return reached


def _address(obs: Any) -> int | None:
    """It is only a hint: a freed array's memory is soon used again."""
    return obs.__array_interface__["data"][0] if isinstance(obs, np.ndarray) else None
