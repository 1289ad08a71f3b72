"""Puts a stand-in in the place of every environment, behind that environment's own API.

The innermost environment is swapped, so the user's wrappers still run, and are tested too.
"""

import copy
import random
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from autograd_clinic.diagnosis.recorder import env_hooks, patches
from autograd_clinic.diagnosis.recorder.env_hooks import EnvApi
from autograd_clinic.diagnosis.recorder.tracker import tensors_in

from .encoding import as_the_type_of, to_array
from .laps import Lap, Layers
from .own_classes import OwnClasses
from .stand_in import ProbeStep, Stage, StandIn, Survey, survey
from .trial import LogEntry

_KEY = "_autograd_clinic_stand_ins"
FIRST_LOSSES = 8
UPDATES_BETWEEN_LOOKS = 8  # at the weights


@contextmanager
def swapped(stage: Stage, learned: Layers) -> Iterator[None]:
    """Run one lap. `learned` has the weights of the lap before, and gets those of this one."""
    # An unseeded script must start alike in a trial and in its mirror image.
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(stage.variant.seed)
    updates, lap = Updates(stage), Lap(learned)
    stage.on_first_step, stage.is_first_lap = lap.begin, not learned
    with ExitStack() as undo:
        own = undo.enter_context(OwnClasses(stage))
        undo.enter_context(env_hooks.hooked(Swapper(stage, own.stop_searching)))
        undo.enter_context(patches.wrapped(torch.autograd, "backward", updates.on_backward))
        undo.enter_context(register_optimizer_step_pre_hook(updates.on_step))
        yield
    lap.end({weight.data_ptr() for weight in updates.trained})


class Updates:
    """Logs each backward pass, and how far the weights have moved from their start."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.count, self.moved = stage, 0, 0.0
        self.trained: list[torch.Tensor] = []
        self.starts: dict[torch.optim.Optimizer, list[tuple[torch.Tensor, torch.Tensor]]] = {}

    def on_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        if optimizer not in self.starts:
            weights = [w.detach() for group in optimizer.param_groups for w in group["params"]]
            self.trained += weights
            self.starts[optimizer] = [(w, w.clone()) for w in weights if w.dim() > 1]

    def on_backward(self, backward: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        self.stage.begin_lap()  # if the environments are in other processes
        self.count += 1
        if self.count % UPDATES_BETWEEN_LOOKS == 0:
            # The slowest optimizer counts, as an actor's does beside a critic's.
            distances = map(_distance, filter(None, self.starts.values()))
            self.moved = min(filter(None, distances), default=0.0)
        if self.count <= FIRST_LOSSES and self.stage.is_first_lap:
            for loss in tensors_in(args[:1]):
                self.stage.log(LogEntry.LOSS, zlib.crc32(repr(loss.tolist()).encode()) % 101 / 100)
        self.stage.log(LogEntry.UPDATE, self.moved)
        backward(*args, **kwargs)


def _distance(pairs: list[tuple[torch.Tensor, torch.Tensor]]) -> float:
    """Return the largest change of a layer, as a fraction of that layer's first size."""
    return float(np.fmin(1, max(float((now - old).norm() / old.norm()) for now, old in pairs)))


class Swapper:
    """Is called in the place of each environment's `step` and `reset`."""

    def __init__(self, stage: Stage, on_swap: Callable[[], None]) -> None:
        self.stage, self.on_swap, self.is_real = stage, on_swap, False

    def __call__(self, api: EnvApi, name: str, method: Any, args: tuple, kwargs: dict) -> Any:
        env, action = args[0], [*args[1:], *kwargs.values(), None][0]
        # A vector of ordinary environments is swapped one by one, as a wrapper is looked through.
        holds_others = {"env", "venv", "envs", "processes"} & vars(env).keys()
        is_innermost = api in (EnvApi.PARALLEL, EnvApi.TURNS) or not holds_others
        is_left_alone = api not in _ADAPTERS or (api is EnvApi.COURSE and name == "reset")
        if self.is_real or is_left_alone or not is_innermost:
            return method(*args, **kwargs)
        self.on_swap()
        self.is_real = True
        try:
            real = lambda: method(*args, **kwargs)  # noqa: E731
            return getattr(self, _ADAPTERS[api])(env, name, action, real)
        finally:
            self.is_real = False

    def _survey(self, env: Any, step: Callable[[], tuple[Any, float, bool]], reset: Any) -> Survey:
        if type(env) not in self.stage.surveys:
            self.stage.surveys[type(env)] = survey(step, reset)
        return self.stage.surveys[type(env)]

    def single(self, env: Any, name: str, action: Any, real: Callable[[], Any]) -> Any:
        def step() -> tuple[Any, float, bool]:
            result = env.step(actions.sample())
            return result, result[1], any(result[2:-1])

        if _KEY not in vars(env):
            first, actions = real(), _seeded(env.action_space)
            env.action_space.seed(int(self.stage.rng.integers(2**31)))  # alike in a mirror image
            seen = self._survey(env, step, env.reset)
            spaces = env.observation_space, env.action_space
            stand_in = StandIn(self.stage, seen, seen.result[0], spaces)
            vars(env)[_KEY] = stand_in, isinstance(first, tuple) and isinstance(first[-1], dict)
        stand_in, has_info = vars(env)[_KEY]
        *_, info = template = stand_in.real.result
        if name == "reset":
            return (stand_in.reset(), dict(info)) if has_info else stand_in.reset()
        played = stand_in.step(action)
        return *played[:2], *(played[2:] if len(template) > 4 else [stand_in.is_over]), dict(info)

    def _copies(
        self, env: Any, step: Callable[[Any], tuple], spaces: tuple[Any, Any]
    ) -> list[StandIn]:
        """Return a stand-in for each copy of a task that steps many copies at once."""

        def first_copy() -> tuple[Any, float, bool]:
            result = step(np.array([actions.sample() for _ in range(env.num_envs)]))
            return result, float(result[1][0]), bool(result[2][0] or result[3][0])

        if _KEY not in vars(env):
            actions = _seeded(spaces[1])
            seen = self._survey(env, first_copy, getattr(env, "reset", lambda: None))
            like = to_array(seen.result[0])[0]
            vars(env)[_KEY] = [StandIn(self.stage, seen, like, spaces) for _ in range(env.num_envs)]
        return vars(env)[_KEY]

    def vector(self, env: Any, name: str, action: Any, real: Callable[[], Any]) -> Any:
        spaces = env.single_observation_space, env.single_action_space
        copies = self._copies(env, env.step, spaces)
        if name == "reset":
            return np.array([one.reset() for one in copies]), {}
        # A copy whose episode has ended spends its next step on the reset.
        steps = [
            ProbeStep(c.reset(), 0.0, False, False) if c.is_over else c.step(a)
            for c, a in zip(copies, action)
        ]
        return *map(np.array, zip(*steps)), {}

    def course(self, env: Any, name: str, action: Any, real: Callable[[], Any]) -> Any:
        def step(actions: np.ndarray) -> tuple:
            one = env.step(as_the_type_of(action, actions))
            return one.next_obs, one.reward, one.terminated, one.truncated, one

        obs, copies = env.obs, self._copies(env, step, (env.observation_space, env.action_space))
        *likes, batch = copies[0].real.result
        steps = [one.step(own) for one, own in zip(copies, to_array(action))]
        columns = map(as_the_type_of, likes, map(np.array, zip(*steps)))
        env.obs = as_the_type_of(
            obs, np.array([c.reset() if c.is_over else s.obs for c, s in zip(copies, steps)])
        )
        names = "obs", "action", "next_obs", "reward", "terminated", "truncated"
        return type(batch)(**vars(batch) | dict(zip(names, (obs, action, *columns))))

    def _agents(self, env: Any, obs: dict, real: Survey) -> dict[Any, StandIn]:
        stand_ins = vars(env).setdefault(_KEY, {})
        for agent in obs.keys() - stand_ins.keys():
            spaces = env.observation_space(agent), env.action_space(agent)
            stand_ins[agent] = StandIn(self.stage, real, obs[agent], spaces)
        return stand_ins

    def parallel(self, env: Any, name: str, action: Any, real: Callable[[], Any]) -> Any:
        """The real game goes on and ends the episodes. Each agent plays a task of its own."""
        obs, *rest = real()
        stand_ins = self._agents(env, obs, Survey(None, False, np.inf))
        if name == "reset":
            return {agent: stand_ins[agent].reset() for agent in obs}, *rest
        rewards = {agent: stand_ins[agent].step(own).reward for agent, own in action.items()}
        return {agent: stand_ins[agent].observe() for agent in obs}, rest[0] | rewards, *rest[1:]

    def turns(self, env: Any, name: str, action: Any, real: Callable[[], Any]) -> Any:
        """The same for a game of turns, in which `last` gives an agent its previous reward."""
        owed = vars(env).setdefault(f"{_KEY}_owed", {})
        agent = None if name == "reset" else env.agent_selection
        result, stand_ins = real(), vars(env).get(_KEY, {})
        # Its code may rightly count the next player's value as a loss.
        self.stage.log(LogEntry.MAY_NOT_FAIL)
        if name == "step" and action is not None and agent in stand_ins:
            owed[agent] = stand_ins[agent].step(action).reward
        if name != "last" or result[0] is None:
            return result
        obs = self._agents(env, {agent: result[0]}, Survey(None, False, np.inf))[agent].observe()
        if isinstance(obs, dict):  # the real game's illegal moves stay illegal
            obs |= {key: part for key, part in result[0].items() if "mask" in key}
        return obs, owed.pop(agent, 0.0), *result[2:]


_ADAPTERS = {
    EnvApi.SINGLE: "single", EnvApi.OLD_GYM: "single", EnvApi.VECTOR: "vector",
    EnvApi.COURSE: "course", EnvApi.PARALLEL: "parallel", EnvApi.TURNS: "turns",
}  # fmt: skip


def _seeded(space: Any) -> Any:
    """Return a copy of the space, so that sampling from it leaves the user's own stream alone."""
    space = copy.copy(space)
    space.seed(0)
    return space
