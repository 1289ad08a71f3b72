"""Tiny tasks with known answers. Each needs one more part of an agent than the one before it."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

# Fractions, which a cast destroys. Values lie outside -1 to 1, so that a squashed output shows.
LOW, HIGH, VALUE = (-0.5, 0.0), (0.5, 0.0), 2.0
State = tuple[float, float]


class Answer(NamedTuple):
    """What an agent must learn about one observation. None is for what may be anything."""

    obs: State
    value: float | None = None
    action: float | None = None


class Probe(gymnasium.Env):
    """The observation is two numbers. The action is 0 or 1, or if `continuous` one number."""

    starts: tuple[State, ...] = (HIGH,)
    time_limit: int | None = None

    def __init__(self, continuous: bool = False) -> None:
        self.continuous = continuous
        self.observation_space = Box(-1.0, 1.0, (2,))
        self.action_space = Box(-1.0, 1.0, (1,)) if continuous else Discrete(2)

    def answers(self, gamma: float) -> list[Answer]:
        raise NotImplementedError

    def transition(self, action: float) -> tuple[State, float, bool]:
        """The next state, the reward, and whether the episode terminates."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.starts[int(self.np_random.random() * len(self.starts))]
        return np.array(self.state, np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        number = np.asarray(action).item()
        if not self.continuous and number not in (0, 1):
            raise ValueError(f"action {action!r} is not in {self.action_space}")
        self.state, reward, terminated = self.transition(number)
        return np.array(self.state, np.float32), reward, terminated, False, {}


class ProbeConstant(Probe):
    """One step that always earns 2."""

    def transition(self, action: float) -> tuple[State, float, bool]:
        return self.state, VALUE, True

    def answers(self, gamma: float) -> list[Answer]:
        return [Answer(HIGH, VALUE)]


class ProbeObservation(Probe):
    """One step that earns -2 or 2, as the observation shows."""

    starts = (LOW, HIGH)

    def transition(self, action: float) -> tuple[State, float, bool]:
        return self.state, VALUE if self.state == HIGH else -VALUE, True

    def answers(self, gamma: float) -> list[Answer]:
        return [Answer(LOW, -VALUE), Answer(HIGH, VALUE)]


class ProbeDiscount(Probe):
    """Two steps. The second earns -2 or 2, and the first observation already shows which."""

    starts = (LOW[::-1], HIGH[::-1])

    def transition(self, action: float) -> tuple[State, float, bool]:
        if self.state in self.starts:
            return self.state[::-1], 0.0, False
        return self.state, VALUE if self.state == HIGH else -VALUE, True

    def answers(self, gamma: float) -> list[Answer]:
        firsts = [Answer(LOW[::-1], -gamma * VALUE), Answer(HIGH[::-1], gamma * VALUE)]
        return [*firsts, Answer(LOW, -VALUE), Answer(HIGH, VALUE)]


class ProbeTimeLimit(Probe):
    """It never terminates, and each step earns 0.5. `gymnasium.make` truncates it after three."""

    time_limit, reward = 3, 0.5

    def transition(self, action: float) -> tuple[State, float, bool]:
        return self.state, self.reward, False

    def answers(self, gamma: float) -> list[Answer]:
        if not 0 <= gamma < 1:
            raise ValueError(f"an endless task needs a gamma from 0 to below 1, not {gamma}")
        return [Answer(HIGH, self.reward / (1 - gamma))]


class ProbeAction(Probe):
    """One step that earns 1 for the best action, less the squared distance from it."""

    def best(self, state: State) -> float:
        return state[0] if self.continuous else float(state == HIGH)

    def transition(self, action: float) -> tuple[State, float, bool]:
        return self.state, 1.0 - (min(max(action, -1.0), 1.0) - self.best(self.state)) ** 2, True

    def answers(self, gamma: float) -> list[Answer]:
        return [Answer(state, action=self.best(state)) for state in self.starts]


class ProbePolicy(ProbeAction):
    """The same, but the best action depends on the observation."""

    starts = (LOW, HIGH)


PROBES = (ProbeConstant, ProbeObservation, ProbeDiscount, ProbeTimeLimit, ProbeAction, ProbePolicy)
