"""Shows a task's state as an environment's own kind of observation, and reads its actions."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

# Two patterns over the four states. Each alone tells them all apart, in case an agent reads only
# one feature. All are fractions, which a cast to integers destroys.
PATTERNS = 0.9 * np.array([[-1, 1, -1 / 3, 1 / 3], [1 / 3, -1 / 3, -1, 1]])
NOISE = 0.02
CALIBRATION = 64  # actions, from which an unknown range is guessed


def observation(state: float, like: Any, space: Any, rng: np.random.Generator) -> Any:
    """Return an observation of the same type, shape and dtype as `like`, inside its space."""
    if isinstance(like, Mapping):
        spaces = getattr(space, "spaces", {})
        return {
            key: np.ones_like(part)
            if "mask" in key
            else observation(state, part, spaces.get(key), rng)
            for key, part in like.items()
        }
    if hasattr(space, "spaces"):
        return tuple(observation(state, *pair, rng) for pair in zip(like, space.spaces))
    array = to_array(like)
    if array.dtype.kind not in "fiub":
        return copy.copy(like)
    # An image is two halves, so that it survives resizing and a conversion to grey.
    halves = np.indices(array.shape)[1] * 2 // array.shape[1] if array.ndim > 2 else None
    pair = np.array([np.interp(state, range(len(row)), row) for row in PATTERNS])
    pattern = pair[np.arange(array.size).reshape(array.shape) % 2 if halves is None else halves]
    low, high = getattr(space, "low", -1), getattr(space, "high", 1)
    if array.size == 1 and array.dtype.kind != "f":  # the number of a state
        count = getattr(space, "n", len(PATTERNS[0]))
        shown = np.full_like(array, getattr(space, "start", 0) + round(state) % count)
    elif array.dtype.kind != "f":
        high = 255 if space is None and array.max() > 1 and array.ndim > 2 else high
        shown = np.where(pattern > 0, high, np.maximum(low, 0))
    else:
        is_signed = (np.asarray(low) < 0) & (np.asarray(high) > 0) | np.isinf(high)
        low = np.where(is_signed, np.maximum(low, -1), low)
        high = np.where(is_signed, np.minimum(high, 1), high)
        noisy = (pattern + rng.normal(0, NOISE, array.shape)).clip(-1, 1)
        shown = low + (high - low) * (1 + noisy) / 2
    return as_the_type_of(like, np.asarray(shown).astype(array.dtype))


def to_array(thing: Any) -> np.ndarray:
    return thing.detach().cpu().numpy() if hasattr(thing, "detach") else np.asarray(thing)


def as_the_type_of(like: Any, array: np.ndarray) -> Any:
    if hasattr(like, "new_tensor"):
        return like.new_tensor(array)
    if isinstance(like, (list, tuple)):
        return (list if isinstance(like, list) else tuple)(array.tolist())
    return array if isinstance(like, np.ndarray) else type(like)(array.item())


class Sides:
    """Reads an action as a side from -1 to 1. All the environments of a run share one."""

    def __init__(self) -> None:
        self.is_continuous = self.has_limits = False
        self._seen: list[Any] = []

    def read(self, action: Any, space: Any) -> float:
        if isinstance(action, Mapping):
            key = next(iter(action))
            return self.read(action[key], space[key] if space else None)
        numbers = to_array(action).ravel()
        is_fractional = numbers.dtype.kind == "f" and bool((numbers % 1).any())
        self.is_continuous |= hasattr(space, "low") if space is not None else is_fractional
        if space is not None and not self.is_continuous:
            # Odd against even, since an agent may use only some. An odd one out is neither.
            choice = int(numbers[0] - np.ravel(getattr(space, "start", 0))[0])
            count = np.ravel(getattr(space, "nvec", getattr(space, "n", 2)))[0]
            return 0.0 if choice == count - 1 and count % 2 and choice else 2.0 * (choice % 2) - 1
        if not self.is_continuous:  # the sides are the first two actions that the agent takes
            choice = numbers.tolist()
            self._seen += [choice] if len(self._seen) < 2 and choice not in self._seen else []
            return 2.0 * self._seen.index(choice) - 1 if choice in self._seen else 0.0
        low, high = (np.ravel(getattr(space, name, np.inf))[0] for name in ("low", "high"))
        self.has_limits = bool(np.isfinite([low, high]).all())
        if not self.has_limits:
            self._seen += [[numbers[0]]] if len(self._seen) < CALIBRATION else []
            low, high = np.min(self._seen) - NOISE, np.max(self._seen) + NOISE
        return float(np.clip((2 * numbers[0] - low - high) / (high - low), -1, 1))
