"""Running code just before and after the script imports a package."""

import importlib.util
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder:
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
            del loader.exec_module
            with self.around():
                loader.exec_module(module)
            sys.meta_path.remove(self)

        loader.exec_module = exec_module
        return spec


def around_import(name: str, around: Callable[[], AbstractContextManager[Any]]) -> None:
    if name in sys.modules:
        with around():
            return
    sys.meta_path.insert(0, _Finder(name, around))
