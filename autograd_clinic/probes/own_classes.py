"""Swaps an environment that has no base class, once its `step` has been recognised."""

import copy
import functools
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any

import numpy as np

from autograd_clinic.diagnosis.recorder import patches
from autograd_clinic.diagnosis.recorder.locator import is_installed, is_plumbing
from autograd_clinic.diagnosis.recorder.own_environments import (
    RESETS,
    ROWS,
    arguments_of,
    as_a_step,
    is_a_step,
)

from .stand_in import Stage, StandIn, Survey, survey

_KEY = "_autograd_clinic_stand_in"
MAX_CALLS = 100_000  # searching slows the script, so it ends if no step comes


class OwnClasses(ExitStack):
    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.stage, self.calls, self.search = stage, 0, self.enter_context(ExitStack())
        self.observers: dict[type, tuple[Any, str, Any]] = {}  # a function's owner, name and result
        is_own = lambda code: not (is_plumbing(code.co_filename) or is_installed(code.co_filename))  # noqa: E731
        self.search.enter_context(patches.calls_reported(is_own, self._on_event))

    def stop_searching(self) -> None:
        self.search.close()

    def _on_event(self, frame: FrameType, event: str, result: Any) -> None:
        self.calls += 1
        if self.calls > MAX_CALLS:
            self.stop_searching()
        if event != "return" or not frame.f_code.co_argcount:
            return
        name, arguments = frame.f_code.co_name, arguments_of(frame)
        if is_a_step(frame, result):
            self.stop_searching()
            self._swap(arguments[0], frame, arguments[1], result)
        elif isinstance(result, ROWS) and not RESETS.search(name):
            # It may make the observation from a game, as `get_state(game)` does.
            owner = type(arguments[0]) if "." in frame.f_code.co_qualname else frame.f_globals
            self.observers |= {type(one): (owner, name, result) for one in arguments}

    def _swap(self, env: Any, frame: FrameType, action: Any, first: Any) -> None:
        cls, code, stage = type(env), frame.f_code, self.stage
        resets = [
            n for n in dir(cls) if RESETS.search(n) and n[0] != "_" and callable(getattr(cls, n))
        ]
        template, observer = as_a_step(code, first), self.observers.get(cls)
        like = observer[2] if template.shown is None and observer else template.shown
        if like is None or np.size(template.reward) > 1:
            return
        real = self._survey(env, code, resets, action) or Survey(first, False, np.inf)
        spaces = getattr(env, "observation_space", None), getattr(env, "action_space", None)
        spaces = tuple(space if hasattr(space, "sample") else None for space in spaces)  # type: ignore[assignment]

        def stand_in(env: Any) -> StandIn:
            if _KEY not in vars(env):
                vars(env)[_KEY] = StandIn(stage, real, like, spaces)
            return vars(env)[_KEY]

        def step(_: Any, env: Any, *args: Any, **kwargs: Any) -> Any:
            own, (given, *_rest) = stand_in(env), (*args, *kwargs.values())
            played = own.step(given)
            is_over = own.is_over if template.truncated is None else played.terminated
            news = played.obs, played.reward, is_over, played.truncated
            items = dict(first) if isinstance(first, dict) else dict(enumerate(first))
            # The parts of the first result are told apart by identity, in the order of a step.
            places = iter(items)
            for old, new in zip(template[:4], news):
                if old is not None:
                    items[next(place for place in places if items[place] is old)] = new
            if isinstance(first, dict):
                return items
            return getattr(first, "_make", type(first))(items.values())

        def reset(original: Any, env: Any, *args: Any, **kwargs: Any) -> Any:
            result, obs = original(env, *args, **kwargs), stand_in(env).reset()
            has_info = isinstance(result, tuple) and isinstance(result[-1], dict)
            return (obs, result[-1]) if has_info else None if result is None else obs

        def observe(_: Any, *args: Any) -> Any:
            return stand_in(next(one for one in args if type(one) is cls)).observe()

        self._patch(cls, code.co_name, step)
        for name in resets:
            self._patch(cls, name, reset)
        if observer and template.shown is None:
            self._patch(*observer[:2], observe)

    def _survey(self, env: Any, code: Any, resets: list[str], action: Any) -> Survey | None:
        """We know only one of its actions, so a copy of the environment repeats that."""

        def step() -> tuple[Any, float, bool]:
            result = as_a_step(code, getattr(twin, code.co_name)(action))
            return result, result.reward, bool(result.terminated or result.truncated)

        with suppress(Exception):  # it may hold a window, or need other arguments
            twin = copy.deepcopy(env)
            return survey(step, getattr(twin, resets[0]))
        return None

    def _patch(self, owner: Any, name: str, around: Any) -> None:
        if isinstance(owner, dict):
            self.callback(owner.__setitem__, name, owner[name])
            owner[name] = functools.partial(around, owner[name])
        else:
            self.enter_context(patches.wrapped(owner, name, around))
