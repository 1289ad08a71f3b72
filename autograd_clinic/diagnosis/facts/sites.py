"""A line of the user's code, and what to call it."""

import linecache
import os
import re
from contextlib import suppress
from dataclasses import dataclass

from .cells import parse_cell_file

# Paths in a sentence are relative to this, so that the user's terminal can open them.
working_folder = os.getcwd()


@dataclass(eq=False, frozen=True, slots=True)
class Site:
    """A line of code, with its caller. Each is created once, so sites compare by identity."""

    file: str
    line: int
    function: str  # with its class, or "" outside any function
    # The nearest line further out in the user's own code. It has no caller itself.
    caller: "Site | None" = None
    in_library: bool = False
    cell: str = ""  # in a notebook, what to call the cell

    @property
    def place(self) -> tuple[str, int]:
        """The file and the line's number, without the caller."""
        return self.file, self.line

    @property
    def own(self) -> "Site":
        """This line or, inside a library, the user's line that called it."""
        return self.caller if self.in_library and self.caller else self

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def in_full(self) -> str:
        notebook, place = parse_cell_file(self.file)
        where = f"{self.file}:{self.line}"
        if place is not None and self.cell:
            where = f"{notebook}, {self.cell}, line {self.line}"
        elif self.cell:  # a kernel's file name for a cell is a hash
            where = f"{self.cell}, line {self.line}"
        return f"{where}, in {self.function}()" if self.function else where

    def __str__(self) -> str:
        if self.cell:
            where = f"{self.cell} line {self.line}"
            return f"{where} in {self.function}()" if self.function else where
        if self.in_library:
            path = re.split(r"-packages[\\/]", self.file)[-1]
        else:
            path = self.file
            with suppress(ValueError):  # on another drive
                path = min(os.path.relpath(path, working_folder), path, key=len)
        return f"{path}:{self.line}"


UNKNOWN = Site("<unknown>", 0, "")
