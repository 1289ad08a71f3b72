"""Records each `step` and `reset` of the outermost environment, in one form for every API."""

import itertools
import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..facts.graph import Array
from ..facts.numbers import ActionSpace, Column, EnvStep
from ..facts.sites import Site
from .arrays import flat_rows
from .env_hooks import EnvApi
from .tracker import Tracker

MAX_BYTES, BYTES_PER_STEP = 32 * 2**20, 300


@dataclass
class EnvState:
    """What we remember of an environment, or of one agent in it, between its steps."""

    number: int
    obs: Array | None = None
    is_over: Any = False
    is_first: Any = False
    reset_at: Site | None = None
    space: ActionSpace | None = None
    last_step: EnvStep | None = None
    turn: tuple[Any, int] | None = None  # an action that waits for its result, and its serial


class StepResult(NamedTuple):
    shown: Any  # what the agent sees next, which may be the start of a new episode
    reward: Any
    terminated: Any
    truncated: Any = None  # None if the API has only one flag
    # For an environment that resets itself at once: each copy's last observation, or None.
    finals: Any = None
    resets_finished: bool = False  # a copy whose episode had ended was reset, and took no step
    has_one_flag: bool = False  # the agent's code gets only `done`


class EnvironmentLog:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker, self.numbers = tracker, tracker.recording.numbers
        self.was_reset_inside = False  # during the outermost `step`, as by `Autoreset`
        self.inner_action: Any = None  # what the innermost environment got during that step
        self.returned_at = 0
        self._states: dict[tuple[int, Hashable], EnvState] = {}
        self._count = itertools.count()
        self._bytes = 0

    def state_of(self, env: Any, agent: Hashable = None) -> EnvState:
        if (key := (id(env), agent)) not in self._states:
            self._states[key] = EnvState(next(self._count))
        return self._states[key]

    def after_reset(self, api: EnvApi, env: Any, options: Any, result: Any) -> None:
        has_info = isinstance(result, tuple) and isinstance(result[-1], (Mapping, list))
        obs = result[0] if has_info else result
        if api is EnvApi.TURNS:
            for agent in env.possible_agents:
                self.begin_episode(self.state_of(env, agent), None)
        elif api is EnvApi.PARALLEL:
            for agent, own in obs.items():
                self.begin_episode(self.state_of(env, agent), flat_rows(own, 1))
        elif api is not EnvApi.COURSE:
            mask = options.get("reset_mask", True) if isinstance(options, dict) else True
            self.begin_episode(self.state_of(env), flat_rows(obs, _num_envs(api, env)), mask)

    def begin_episode(self, state: EnvState, obs: Array | None, mask: Any = True) -> None:
        state.obs, state.last_step, state.turn = obs, None, None
        if mask is True:  # the object may be a new one, with the id of one that is gone
            state.is_over, state.is_first, state.space = False, True, None
        else:
            state.is_over, state.is_first = state.is_over & ~mask, state.is_first | mask
        state.reset_at = self.tracker.locator.here()
        self._returned()

    def before_step(self, api: EnvApi, env: Any, action: Any) -> Any:
        """Copy the action, which the step may change in place."""
        if api is EnvApi.PARALLEL:
            return {agent: flat_rows(own, 1) for agent, own in action.items()}
        if api is EnvApi.TURNS:
            turn = None if action is None else (flat_rows(action, 1), self.tracker.serial)
            self.state_of(env, env.agent_selection).turn = turn
            return None
        return flat_rows(action, _num_envs(api, env))

    def after_step(self, api: EnvApi, env: Any, action: Any, result: Any, serial: int) -> None:
        if api is EnvApi.PARALLEL:
            for agent in (agent for agent in action if agent in result[0]):
                own = StepResult(*(column[agent] for column in result[:4]))
                state, space = self.state_of(env, agent), env.action_space(agent)
                self.add_step(state, action[agent], own, serial, space)
            return
        state = self.state_of(env)
        if api is EnvApi.COURSE:
            state.obs = flat_rows(result.obs, len(action))
        space = _action_space_of_one_copy(env) if state.space is None else None
        self.add_step(state, action, self._read(api, env, result, state), serial, space)

    def after_last(self, env: Any, result: Any) -> None:
        """In PettingZoo's turns, `last()` gives an agent the result of its previous action."""
        agent = env.agent_selection
        state = self.state_of(env, agent)
        if state.turn:
            (action, serial), state.turn = state.turn, None
            self.add_step(state, action, StepResult(*result[:4]), serial, env.action_space(agent))
        state.obs = flat_rows(result[0], 1)

    def add_step(
        self, state: EnvState, action: Array, result: StepResult, serial: int, space: Any = None
    ) -> None:
        if space is not None and state.space is None:
            choices = getattr(space, "n", 0) if action.shape[1] == 1 else 0
            low = np.max(getattr(space, "low", -np.inf))
            high = np.min(getattr(space, "high", np.inf))
            # A wrapper that rescales the action often keeps the limits of the one inside it.
            inner = self.inner_action
            if inner is not None and not np.isin(flat_rows(inner, 1), action).all():
                low, high = -np.inf, np.inf
            state.space = ActionSpace(int(np.max(choices)), float(low), float(high))
        count, resets_now = len(action), result.finals is not None
        flags = np.zeros((count, len(Column)), np.float32)
        for column, given in enumerate((result.reward, result.terminated, result.truncated)):
            flags[:, column] = 0 if given is None else flat_rows(given, count)[:, 0]
        flags[:, Column.ONLY_RESETS if result.resets_finished else Column.AFTER_END] = state.is_over
        flags[:, Column.IS_FIRST] = state.is_first
        has_ended = flags[:, Column.TERMINATED] + flags[:, Column.TRUNCATED] > 0
        shown = None if result.shown is None else flat_rows(result.shown, count)
        if state.obs is not None and (shown is None or shown.shape == state.obs.shape):
            reached = np.full_like(state.obs, np.nan) if shown is None else shown.copy()
            if resets_now and result.finals is not result.shown:
                for index in np.flatnonzero(has_ended):
                    final = result.finals[index] if len(result.finals) else None
                    reached[index] = np.nan if final is None else flat_rows(final, 1)[0]
            state.last_step = EnvStep(
                env=state.number,
                site=self.tracker.locator.here(),
                serial=serial,
                since=self.returned_at,
                table=np.hstack([flags, state.obs, reached, action]),
                width=state.obs.shape[1],
                space=state.space,
                reset_at=state.reset_at,
                has_one_flag=result.has_one_flag or result.truncated is None,
            )
            self._keep(state.last_step)
        state.is_first = (has_ended & resets_now) | (flags[:, Column.ONLY_RESETS] > 0)
        state.is_over, state.obs = has_ended & (not resets_now), shown
        self._returned()

    def _read(self, api: EnvApi, env: Any, result: Any, state: EnvState) -> StepResult:
        """Translate what `step` returned, whatever the API and the autoreset mode."""
        if api is EnvApi.COURSE:
            flags = result.terminated, result.truncated
            return StepResult(result.next_obs, result.reward, *flags, finals=result.next_obs)
        shown, reward, *ends, info = result
        is_vector = api is not EnvApi.SINGLE and hasattr(env, "num_envs")
        infos = info if is_vector else [info]
        has_one_flag = len(ends) == 1
        if has_one_flag:
            is_cut = np.array([*map(bool, _entries(infos, "TimeLimit.truncated"))] or False)
            ends = [np.array(ends[0], bool) & ~is_cut, np.array(ends[0], bool) & is_cut]
        if is_vector:
            resets_now, resets_later = (_autoreset(api, env) == mode for mode in ("SAME", "NEXT"))
        else:
            resets_now = self.was_reset_inside and not np.any(state.is_over)
            resets_later = self.was_reset_inside and not resets_now
        names = "final_obs", "final_observation", "terminal_observation"
        found = (_entries(infos, name) for name in names)
        finals = next((f for f in found if any(obs is not None for obs in f)), ())
        # Stable-Baselines3's own advice is to read the time limit from `info`.
        has_one_flag &= api is not EnvApi.STABLE_BASELINES
        finals = finals if resets_now else None
        return StepResult(shown, reward, ends[0], ends[1], finals, resets_later, has_one_flag)

    def _returned(self) -> None:
        self.tracker.serial += 1  # or calls with no tensor between them would have no order
        self.returned_at = self.tracker.serial

    def forget_steps(self) -> None:
        self.numbers.env_steps.clear()
        self._bytes = 0

    def _keep(self, step: EnvStep) -> None:
        steps = self.numbers.env_steps
        steps.append(step)
        self._bytes += step.table.nbytes + BYTES_PER_STEP
        while self._bytes > MAX_BYTES:
            self._bytes -= steps.popleft().table.nbytes + BYTES_PER_STEP


def _action_space_of_one_copy(env: Any) -> Any:
    # Gymnasium 0.29 warns whenever a wrapper is asked for something that it lacks.
    has_copies = hasattr(getattr(env, "unwrapped", env), "single_action_space")
    return getattr(env, "single_action_space" if has_copies else "action_space", None)


def _entries(infos: Any, name: str) -> Any:
    """Return one entry for each copy, from a dictionary of arrays or a list of dictionaries."""
    if isinstance(infos, Mapping):
        return infos.get(name, ())
    return [info.get(name) if isinstance(info, Mapping) else None for info in infos]


def _autoreset(api: EnvApi, env: Any) -> str:
    """Return when a vector environment resets a copy: in the "SAME" step, the "NEXT", or never."""
    if api is not EnvApi.VECTOR or sys.modules["gymnasium"].__version__.startswith("0."):
        return "SAME"
    # The metadata can be shared with other environments, so it is only the second choice.
    mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
    return getattr(mode, "name", "NEXT").removesuffix("_STEP")


def _num_envs(api: EnvApi, env: Any) -> int:
    return 1 if api is EnvApi.SINGLE else getattr(env, "num_envs", 1)
