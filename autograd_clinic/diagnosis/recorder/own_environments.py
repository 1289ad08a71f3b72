"""Finds an environment that has no base class, by what its methods take and return.

A step is a method that takes an action, and returns a reward and a flag for the episode's end. If
it returns no observation, that is the last list of numbers that a function made from the object.
Watching every call takes time, so that ends as soon as a known kind of environment takes a step,
or a few updates have passed without a step or a reward function.
"""

import re
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from enum import Enum
from numbers import Number
from types import CodeType, FrameType
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..facts import torch_internals
from ..facts.numbers import ENOUGH_REWARDS
from . import patches
from .arrays import flat_rows
from .environments import EnvironmentLog, StepResult
from .names import variables_of

RESETS = re.compile("reset|restart|new_|init|start", re.IGNORECASE)
ROWS = (np.ndarray, Tensor, list, tuple)


class OwnEnvironments:
    def __init__(self, log: EnvironmentLog, on_step: Callable[[], None]) -> None:
        self.log, self.on_step = log, on_step
        self.step: CodeType | None = None
        self.call: tuple[FrameType, Any, int] | None = None  # the running step, its action and time
        self._undo, self._thread = ExitStack(), threading.get_ident()
        self._env: Any = None
        self._observer: CodeType | None = None
        self._latest_observer: CodeType | None = None
        self._names: dict[object, int] = {}  # of actions such as "left"

    def start(self) -> None:
        self._undo.enter_context(
            patches.calls_reported(self.log.tracker.locator.is_own, self._on_event)
        )

    def stop(self) -> None:
        self._undo.close()
        self._env = self.call = None

    def _on_event(self, frame: FrameType, event: str, result: Any) -> None:
        code = frame.f_code
        is_of_interest = event == "return" or (event == "call" and code is self.step)
        is_a_function = code.co_argcount and code.co_name.isidentifier()
        if is_of_interest and is_a_function and threading.get_ident() == self._thread:
            # Most of the user's functions are no environment's, and their values fit nothing here.
            with suppress(Exception), torch_internals.unwatched():
                (self._returned if event == "return" else self._called)(frame, result)

    def _called(self, frame: FrameType, _: None) -> None:
        if self.call is None:
            self._env, action, *_rest = arguments_of(frame)
            self.call = frame, self._as_numbers(action), self.log.tracker.serial
            self._observer = self._observer or self._latest_observer
            self.log.was_reset_inside = False

    def _returned(self, frame: FrameType, result: Any) -> None:
        code = frame.f_code
        if self.call and frame is self.call[0]:
            (_, action, serial), self.call = self.call, None
            self._stepped(action, as_a_step(code, result), serial)
        elif self.call:
            self.log.was_reset_inside |= "reset" in code.co_name
        elif self.step is None and "reward" in code.co_name.lower():
            site = self.log.tracker.locator.site(
                code.co_filename, code.co_firstlineno, code.co_qualname
            )
            numbers = (
                result.detach().cpu().ravel() if isinstance(result, Tensor) else np.ravel(result)
            )
            rewards = self.log.numbers.rewards.setdefault(site, [])
            rewards += map(float, numbers[: ENOUGH_REWARDS - len(rewards)])
        elif self.step is None:
            if is_a_step(frame, result):
                self.step, self._env = code, arguments_of(frame)[0]
        elif RESETS.search(code.co_name) and type(env := arguments_of(frame)[0]) is type(self._env):
            self._env, state = env, self.log.state_of(env)
            self.log.begin_episode(state, None)
            has_info = isinstance(result, tuple) and isinstance(result[-1], Mapping)
            if result is not None:
                state.obs = flat_rows(result[0] if has_info else result, np.size(state.is_first))
        elif isinstance(result, ROWS) and any(x is self._env for x in arguments_of(frame)):
            self._observed(code, result)

    def _stepped(self, action: Any, result: StepResult, serial: int) -> None:
        count = np.size(result.reward)
        if count > 1 or self.log.was_reset_inside:
            result = result._replace(finals=())
        state, space = self.log.state_of(self._env), vars(self._env).get("action_space")
        space = space or getattr(type(self._env), "action_space", None)
        is_a_space = hasattr(space, "n") or hasattr(space, "high")
        self.log.add_step(
            state, flat_rows(action, count), result, serial, space if is_a_space else None
        )
        self.on_step()

    def _observed(self, code: CodeType, result: Any) -> None:
        state = self.log.state_of(self._env)
        is_awaited = state.obs is None or (self._observer is None and self._latest_observer)
        if is_awaited and self._observer in (None, code):
            state.obs, self._latest_observer = flat_rows(result, 1), code
            if state.last_step and not np.any(state.is_first):
                state.last_step.reached[:] = state.obs

    def _as_numbers(self, action: Any) -> Any:
        if isinstance(action, (str, Enum)):
            return self._names.setdefault(action, len(self._names))
        return flat_rows(action, 1)[0]


def arguments_of(frame: FrameType) -> list[Any]:
    # Python 3.11's profile hook writes `f_locals` back, so there it must be left as it is.
    variables = dict(variables_of(frame)) if sys.version_info >= (3, 12) else frame.f_locals
    code = frame.f_code
    return [variables.get(name) for name in code.co_varnames[: code.co_argcount]]


def is_a_step(frame: FrameType, result: Any) -> bool:
    """Return True if a method that is returning took an action, and gives a reward and a flag."""
    if "." in frame.f_code.co_qualname and isinstance(result, (tuple, list, dict)):
        with suppress(Exception):
            env, action, *_ = arguments_of(frame)
            if any(isinstance(x, nn.Module) for x in (env, *vars(env).values())):
                return False  # it is an agent
            count = np.size(as_a_step(frame.f_code, result).reward)
            return isinstance(action, (str, Enum)) or len(flat_rows(action, count)) > 0
    return False


def as_a_step(code: CodeType, result: Any) -> StepResult:
    """Read a method's result, such as `obs, reward, done` or `reward, done, score`, or raise."""
    items = result.values() if isinstance(result, dict) else result
    items = [item for item in items if not isinstance(item, (Mapping, str, type(None)))]
    flags = [place for place, item in enumerate(items[:5]) if _is_a_flag(item)]
    if not flags and code.co_name == "step":  # its flag is a number, or it has none
        return StepResult(items[0], items[1], items[2] if len(items) > 2 else False)
    end = flags[0]
    size, others = np.size(items[end]), [p for p in range(len(items)) if p not in flags]
    numbers = [p for p in others if np.size(items[p]) == size and not _is_an_info(items[p])]
    reward = max((p for p in numbers if p < end), default=None)
    reward = numbers[-1] if reward is None else reward
    arrays = [p for p in others if p not in numbers and not _is_an_info(items[p])]
    (*shown,) = arrays or [p for p in numbers if p < reward]
    if len(shown) > 1 or code.co_name.startswith("__"):  # as a replay buffer returns
        raise ValueError("this is no step")
    truncated = items[end + 1] if end + 1 in flags else None
    return StepResult(items[shown[0]] if shown else None, items[reward], items[end], truncated)


def _is_a_flag(item: Any) -> bool:
    is_a_list = isinstance(item, (np.ndarray, Tensor)) and item.ndim <= 1
    return isinstance(item, (bool, np.bool_)) or (is_a_list and "bool" in str(item.dtype))


def _is_an_info(item: Any) -> bool:
    return isinstance(item, (list, tuple)) and not all(isinstance(x, (Number, *ROWS)) for x in item)
