"""Hooks `step` and `reset` on every class of environment, whenever it is imported or defined."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum
from types import FunctionType
from typing import Any

from ..facts.imports import around_import


class EnvApi(Enum):
    """The kinds of environment, each as the module and the name of its base class."""

    SINGLE = "gymnasium.core", "Env"
    OLD_GYM = "gym.core", "Env"
    TURNS = "pettingzoo.utils.env", "AECEnv"
    PARALLEL = "pettingzoo.utils.env", "ParallelEnv"
    VECTOR = "gymnasium.vector.vector_env", "VectorEnv"
    STABLE_BASELINES = "stable_baselines3.common.vec_env.base_vec_env", "VecEnv"
    COURSE = "helpers.envs.base", "BatchedEnv"


# It is given the family, the method's name, the method, and the arguments with `self` first.
Around = Callable[[EnvApi, str, Callable[..., Any], tuple, dict[str, Any]], Any]


class _Hook:
    """A wrapped method that pickles as the original, so that a worker gets a clean class."""

    def __init__(self, original: FunctionType, wrapper: Callable[..., Any]) -> None:
        self.original, self.wrapper = original, wrapper

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self.wrapper.__get__(instance, owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((self.original,), 0)


@contextmanager
def hooked(around: Around) -> Iterator[None]:
    with ExitStack() as undo:
        for api in EnvApi:
            after_import = functools.partial(_hook_api, api, around, undo)
            undo.callback(around_import(api.value[0], after_import))
        yield


@contextmanager
def _hook_api(api: EnvApi, around: Around, undo: ExitStack) -> Iterator[None]:
    """Once the module is imported, hook its base class and every present and future subclass."""
    yield
    module, name = api.value
    base: Any = getattr(sys.modules.get(module), name, None)
    if not isinstance(base, type):
        return
    done: set[tuple[type, str]] = set()

    def hook_class(cls: type) -> None:
        for method in ("step", "reset", "last") if api is EnvApi.TURNS else ("step", "reset"):
            holder = next((c for c in cls.__mro__ if method in vars(c)), None)
            if holder is not None and (holder, method) not in done:
                done.add((holder, method))
                _hook_method(holder, method, base, functools.partial(around, api), undo)

    earlier = vars(base).get("__init_subclass__")

    def on_subclass(cls: type, /, **options: Any) -> None:
        inherited = super(base, cls).__init_subclass__  # type: ignore[arg-type]
        (earlier.__get__(None, cls) if earlier else inherited)(**options)
        hook_class(cls)

    _replace(base, "__init_subclass__", classmethod(on_subclass), undo)
    classes = [base]
    for cls in classes:
        hook_class(cls)
        classes += type.__subclasses__(cls)


def _hook_method(
    holder: type, name: str, base: type, around: Callable[..., Any], undo: ExitStack
) -> None:
    before = vars(holder)[name]
    original = before.wrapper if isinstance(before, _Hook) else before  # recordings can nest
    if not isinstance(original, FunctionType):
        return

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], base):  # the holder may be a mixin
            return around(name, original, args, kwargs)
        return original(*args, **kwargs)

    _replace(holder, name, _Hook(getattr(before, "original", before), wrapper), undo)


def _replace(holder: type, name: str, ours: object, undo: ExitStack) -> None:
    before = vars(holder).get(name)
    setattr(holder, name, ours)

    @undo.callback
    def put_back() -> None:
        if vars(holder).get(name) is ours:
            delattr(holder, name) if before is None else setattr(holder, name, before)
