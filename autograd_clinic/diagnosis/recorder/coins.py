"""Records tests such as `random.random() < epsilon`, which decide whether an agent explores."""

import operator
import random
import sys
from collections.abc import Callable
from contextlib import ExitStack
from numbers import Real
from typing import Any

import numpy as np

from ..facts.numbers import CoinFlip
from . import patches
from .tracker import Tracker

MAX_FLIPS = 2**16
_UNIFORM = {random: "random uniform", np.random: "random rand uniform random_sample"}


def connect(tracker: Tracker, is_open: Callable[[], bool], undo: ExitStack) -> None:
    flips = tracker.recording.numbers.flips

    def comparison(compare: Callable[[float, Any], Any]) -> Callable[[Any, Any], Any]:
        def method(coin: float, other: Any) -> Any:
            number = float(coin)
            if isinstance(other, Real) and is_open() and len(flips) < MAX_FLIPS:
                site, threshold = tracker.locator.here(), float(other)
                flips.append(CoinFlip(site, tracker.serial, threshold, number < threshold))
            return compare(number, other)

        return method

    class Coin(float):
        """The very number that was sampled. It only notes what it is compared with."""

        __lt__, __le__ = comparison(operator.lt), comparison(operator.le)
        __gt__, __ge__ = comparison(operator.gt), comparison(operator.ge)

        def __reduce__(self) -> tuple[Any, ...]:
            return float, (float(self),)

    def sample(original: Any, *args: Any, **kwargs: Any) -> Any:
        number = original(*args, **kwargs)
        is_uniform = type(number) is float and not kwargs and args in ((), (0, 1))
        is_own = is_uniform and tracker.locator.is_own(sys._getframe(2).f_code)
        return Coin(number) if is_own else number

    for module, names in _UNIFORM.items():
        for name in names.split():
            undo.enter_context(patches.wrapped(module, name, sample, is_open))
