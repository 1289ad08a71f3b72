"""Plays a probe task in the place of one environment, and writes each choice to the log."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .encoding import Sides, observation
from .tasks import DELAY, ENDING, RANGE, Rung, TaskVariant
from .trial import LogEntry

EPISODE_STEPS = 16
NOISY_COPIES = 16  # of each observation; making one takes longer than a step
SURVEY_STEPS, SURVEY_EPISODES = 1000, 5


@dataclass
class Stage:
    """What the stand-ins of one run share."""

    rung: Rung
    variant: TaskVariant
    write: Callable[[bytes], object]
    sides: Sides = field(default_factory=Sides)
    surveys: dict[type, "Survey"] = field(default_factory=dict)
    observations: dict[tuple, Any] = field(default_factory=dict)
    rng: np.random.Generator = field(init=False)
    on_first_step: Callable[[], None] | None = None  # of a lap
    is_first_lap: bool = True

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.variant.seed)

    def begin_lap(self) -> None:
        if begin := self.on_first_step:
            self.on_first_step = None
            begin()

    def log(self, entry: int, number: float = 0) -> None:
        self.write(np.array([entry, round(100 * number)], np.int8).tobytes())


class Survey(NamedTuple):
    """What a short random play shows of the real environment."""

    result: Any  # of its first step, as a template
    terminates: bool  # and not only by a time limit
    length: float  # that a probe's episode should have
    pays_at_the_end: bool = False  # and only then, so that code may rightly keep only that reward


def survey(step: Callable[[], tuple[Any, float, bool]], reset: Callable[[], object]) -> Survey:
    """`step` takes a random action. It returns the result, the reward, and True at an end."""
    first, lengths, paid = None, [0], set()
    reset()
    while sum(lengths) < SURVEY_STEPS and len(lengths) <= SURVEY_EPISODES:
        result, reward, is_over = step()
        paid |= {is_over} if reward else set()
        first = result if first is None else first
        lengths[-1] += 1
        if is_over:
            lengths.append(0)
            reset()
    # Code for a task that cannot terminate may rightly ignore the flags, and count its steps.
    ended = lengths[:-1]
    terminates = len(set(ended)) > 1
    length = EPISODE_STEPS if terminates else min(ended, default=np.inf)
    return Survey(first, terminates, length, paid == {True})


class ProbeStep(NamedTuple):
    obs: Any
    reward: float
    terminated: bool
    truncated: bool


class StandIn:
    def __init__(self, stage: Stage, real: Survey, like: Any, spaces: tuple[Any, Any]) -> None:
        self.stage, self.real, self.like = stage, real, like
        self.observation_space, self.action_space = spaces
        self.task = stage.rung.task(stage.variant.is_mirrored, stage.rng)
        self.is_over, self.look = False, repr((like, spaces[0]))

    def observe(self) -> Any:
        stage, state = self.stage, self.task.state
        key = self.look, state, int(NOISY_COPIES * stage.rng.random())
        if key not in stage.observations:
            stage.observations[key] = observation(
                state, self.like, self.observation_space, stage.rng
            )
        return copy.deepcopy(stage.observations[key])

    def reset(self) -> Any:
        self.task.begin()
        self.is_over = False
        return self.observe()

    def step(self, action: Any) -> ProbeStep:
        stage, task, cue = self.stage, self.task, self.task.state
        stage.begin_lap()
        outcome = task.play(stage.sides.read(action, self.action_space), stage.sides.is_continuous)
        has_an_ending = self.real.terminates and not self.real.pays_at_the_end
        needs = {DELAY: self.real.length > 2, ENDING: has_an_ending, RANGE: stage.sides.has_limits}
        if not needs.get(stage.rung, True):
            stage.log(LogEntry.NOT_NEEDED)
        elif outcome.score is not None:
            stage.log(int(cue), outcome.score)
        if stage.sides.is_continuous and task.elapsed == 1:
            stage.log(LogEntry.CONTINUOUS)
        self.is_over = outcome.terminated or task.elapsed % self.real.length == 0
        terminated = self.is_over and self.real.terminates
        truncated = self.is_over and not terminated
        return ProbeStep(self.observe(), float(outcome.reward), terminated, truncated)
