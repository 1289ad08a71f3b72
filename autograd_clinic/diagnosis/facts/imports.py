"""Runs our code when the user's script imports a package, without importing it ourselves."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder:
    """An entry of `sys.meta_path` that wraps the loading of one module, and then removes itself."""

    def __init__(self, name: str, around: Callable[[], AbstractContextManager[Any]]) -> None:
        self.name, self.around, self.is_searching = name, around, False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader

        def exec_module(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            with self.around():
                execute(module)
            self.leave()

        execute, loader.exec_module = loader.exec_module, exec_module
        return spec

    def leave(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)


def around_import(
    name: str, around: Callable[[], AbstractContextManager[Any]]
) -> Callable[[], None]:
    """Enter `around()` while the module `name` is imported. Call the result to cancel this."""
    finder = _Finder(name, around)
    if name in sys.modules:
        with around():
            return finder.leave
    sys.meta_path.insert(0, finder)
    return finder.leave


def after_import(name: str, then: Callable[[ModuleType], None]) -> None:
    @contextmanager
    def around() -> Iterator[None]:
        yield
        then(sys.modules[name])

    around_import(name, around)
