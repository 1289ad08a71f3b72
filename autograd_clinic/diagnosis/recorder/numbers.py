"""Connects the logs that copy numbers to environments, distributions and mixed precision."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.amp import GradScaler

from ..facts import torch_internals
from ..facts.graph import Value
from ..facts.numbers import ENOUGH_REWARDS
from ..facts.operations import named
from . import coins, env_hooks, patches
from .arrays import flat_rows
from .copy_window import CopyWindow
from .env_hooks import EnvApi
from .environments import EnvironmentLog, StepResult
from .network_inputs import NetworkInputLog
from .own_environments import OwnEnvironments
from .probabilities import BERNOULLI, CONTINUOUS, MULTINOMIAL, ProbabilityLog
from .step_stats import StepStatsLog
from .tracker import Tracker, tensors_in

_DATA = named("data_in")
# An agent that has learned this often, and has not acted, has no environment that we could find.
PASSES_TO_SEARCH = 3
_running: list["NumberLog"] = []


def note_step(obs: Any, action: Any, reward: float, next_obs: Any, done: bool) -> None:
    """Show the diagnosis one step of an environment that it does not find by itself.

    Call it right after the step. Outside a diagnosis it does nothing.
    """
    for log in _running:
        log.attempt(log.note_step, obs, action, StepResult(next_obs, reward, done))


class NumberLog:
    """Owns those logs. A failure to copy only leaves something unchecked, and is not reported."""

    def __init__(self, tracker: Tracker, is_watching: Callable[[], bool]) -> None:
        self.tracker, self.numbers = tracker, tracker.recording.numbers
        self.window = CopyWindow(self.numbers.limits_met)
        self.batches = NetworkInputLog(tracker, self.window)
        self.step_stats = StepStatsLog(tracker)
        self._probabilities = ProbabilityLog(tracker, self.window)
        self._environments = EnvironmentLog(tracker)
        self._own = OwnEnvironments(self._environments, self._stepped)
        self.batches.env_returned_at = lambda: self._environments.returned_at
        self._is_watching, self._env_hooks = is_watching, ExitStack()
        self._skips_course_tasks = False  # for which the hooks must stay
        self._in_environment = self._in_distribution = False

    def connect(self, undo: ExitStack) -> None:
        self._env_hooks.enter_context(env_hooks.hooked(self._on_environment))
        undo.enter_context(self._env_hooks)
        _running.append(self)
        undo.callback(_running.remove, self)
        self._own.start()
        undo.callback(self._own.stop)

        def is_open() -> bool:
            is_idle = self.window.is_closed or self._in_distribution
            return not is_idle and self._is_watching()

        coins.connect(self.tracker, lambda: not self._is_inside() and is_open(), undo)
        for cls in CONTINUOUS:
            undo.enter_context(patches.wrapped(cls, "sample", self._on_sample, is_open))
            undo.enter_context(patches.wrapped(cls, "rsample", self._on_sample, is_open))
            undo.enter_context(patches.wrapped(cls, "log_prob", self._on_score, is_open))
        for owner, name, around in (
            (torch.autocast, "__enter__", self.step_stats.on_autocast),
            (GradScaler, "unscale_", self._on_unscale),
            (GradScaler, "step", self._on_unscale),  # a fused optimizer unscales by itself
        ):
            undo.enter_context(patches.wrapped(owner, name, around, self._is_watching))

    def note(
        self, value: Value, result: Tensor, inputs: list[Tensor], arguments: tuple[tuple, dict]
    ) -> None:
        """Copy what is needed of an operation's result, while the copy window is open."""
        if self._is_inside():
            return
        if value.op is MULTINOMIAL or value.op is BERNOULLI:
            self._acted()
        if self.window.is_copying:
            args, kwargs = arguments
            self.attempt(self._note, value, result, inputs, (*args, *kwargs.values()))

    def before_pass(self) -> None:
        has_waited = not self._own.step and self.tracker.recording.pass_count >= PASSES_TO_SEARCH
        needs_rewards = any(len(some) < ENOUGH_REWARDS for some in self.numbers.rewards.values())
        if (has_waited or self.window.is_closed) and not needs_rewards:
            self._own.stop()
        # Hooks must come off in order, so nested recordings keep theirs.
        if self.window.is_closed and not self._skips_course_tasks and len(_running) == 1:
            self._env_hooks.close()

    def note_step(self, obs: Any, action: Any, result: StepResult) -> None:
        log, state = self._environments, self._environments.state_of(self)
        self._own.stop()
        if not self.window.is_closed:
            row = flat_rows(obs, 1)
            if state.obs is None or state.is_over or (row != state.obs).any():
                log.begin_episode(state, row)
            log.add_step(state, flat_rows(action, 1), result, self.tracker.serial)
            self._stepped()

    def _is_inside(self) -> bool:
        return self._in_environment or self._own.call is not None

    def _stepped(self) -> None:
        self.numbers.saw_environment = True
        self.window.acted()

    def attempt(self, copy: Callable[..., Any], *args: Any) -> Any:
        try:
            with torch_internals.unwatched():
                return copy(*args)
        except Exception as error:
            self.numbers.unread.add(f"{copy.__name__}: {error!r}"[:200])
            return None

    def _note(self, value: Value, result: Tensor, inputs: list[Tensor], args: tuple) -> None:
        self.batches.note(value, result, inputs, args)
        self._probabilities.note(value, result, inputs, args)

    def _acted(self) -> None:
        if not (self.numbers.saw_environment or torch.is_grad_enabled()):
            self.window.acted()

    def _on_environment(
        self, api: EnvApi, name: str, method: Any, args: tuple, kwargs: dict[str, Any]
    ) -> Any:
        log = self._environments
        if self._in_environment:  # first, because a vector environment makes thousands of these
            log.was_reset_inside |= name == "reset"
            log.inner_action = args[1] if name == "step" and len(args) > 1 else log.inner_action
            return method(*args, **kwargs)
        if not self._is_watching():
            return method(*args, **kwargs)
        env, given = args[0], [*args[1:], *kwargs.values(), None][0]
        is_recorded, serial = not self.window.is_closed, self.tracker.serial
        action = None
        if name == "step":
            if self._own.step:  # that was something else, or only a wrapper
                self._own.step = None
                log.forget_steps()
            self._own.stop()
            action = self.attempt(log.before_step, api, env, given) if is_recorded else None
        options = dict(kwargs["options"]) if type(kwargs.get("options")) is dict else None
        self._in_environment, log.was_reset_inside, log.inner_action = True, False, None
        try:
            if api is EnvApi.COURSE and name == "step" and _is_data(given):
                result = self._step_unseen(method, args, kwargs)
            else:
                result = method(*args, **kwargs)
        finally:
            self._in_environment = False
        if is_recorded:
            self.numbers.saw_environment = True
            if name == "reset":
                self.attempt(log.after_reset, api, env, options, result)
            elif name == "last":
                self.attempt(log.after_last, env, result)
            else:
                self._stepped()
                if action is not None:
                    self.attempt(log.after_step, api, env, action, result, serial)
        return result

    def _step_unseen(self, step: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
        """Step one of the course's tasks without recording its many operations, for speed."""
        tracker, self._skips_course_tasks = self.tracker, True
        with torch_internals.unwatched():
            result = step(*args, **kwargs)
            site = tracker.locator.here()
            for tensor in tensors_in([*vars(result).values(), getattr(args[0], "obs", None)]):
                if _is_data(tensor) and tracker.known(tensor) is None:
                    value = tracker.bind(tensor, tracker.make(tensor, _DATA, site, "", (), False))
                    value.fingerprint = value.serial
                    if value.is_float:
                        tracker.measure(tensor, value)
        return result

    def _on_sample(self, sample: Any, policy: Any, *args: Any, **kwargs: Any) -> Any:
        self._in_distribution = True
        try:
            action = sample(policy, *args, **kwargs)
            self._acted()
            if self.window.is_copying and not self._in_environment:
                self.attempt(self._probabilities.continuous, policy, action, None)
        finally:
            self._in_distribution = False
        return action

    def _on_score(self, log_prob: Any, policy: Any, *args: Any, **kwargs: Any) -> Any:
        score = log_prob(policy, *args, **kwargs)
        if self.window.is_copying:
            action = [*args, *kwargs.values()][0]
            self.attempt(self._probabilities.continuous, policy, action, score)
        return score

    def _on_unscale(
        self, unscale: Any, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        self.attempt(self.step_stats.before_unscaling, scaler, optimizer)
        return unscale(scaler, optimizer, *args, **kwargs)


def _is_data(thing: object) -> bool:
    with torch_internals.unwatched():
        return type(thing) is Tensor and not thing.requires_grad
