"""A line of the user's code."""

import linecache
import os
from dataclasses import dataclass


@dataclass(eq=False, frozen=True, slots=True)
class Site:
    """One line, as reached from one caller. Each is made once, so sites compare by identity."""

    file: str
    line: int
    function: str  # with its class, or "" outside any function
    # The nearest line further out in the user's own code. It has no caller itself.
    caller: "Site | None" = None
    in_library: bool = False
    cell: str = ""  # in a notebook, what to call the cell

    @property
    def place(self) -> tuple[str, int]:
        """The same for one line, whoever called it."""
        return self.file, self.line

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        if not self.cell:
            return f"{os.path.basename(self.file)}:{self.line}"
        # A cell's file name is a hash that changes with every kernel.
        return f"{self.cell} line {self.line}" + f" in {self.function}()" * bool(self.function)


UNKNOWN = Site("<unknown>", 0, "")
