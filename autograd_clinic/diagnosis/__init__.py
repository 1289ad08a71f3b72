"""The diagnosis: it records a run of PyTorch code, judges the recording, and draws it.

The course uses only the names in `__all__`. Each is imported when it is first used, because a
diagnosed script must be the first to import PyTorch: it may set variables before it does.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .drawing.picture import HIDPI_SCALE, Picture, run_dot
    from .facts.cells import cell_file, cell_name
    from .recorder.numbers import note_step
    from .report.links import notebooks_folder
    from .report.watching import Report, watch
    from .rules.findings import Finding

_MODULES = {
    "drawing.picture": ("HIDPI_SCALE", "Picture", "run_dot"),
    "facts.cells": ("cell_file", "cell_name"),
    "recorder.numbers": ("note_step",),
    "report.links": ("notebooks_folder",),
    "report.watching": ("Report", "watch"),
    "rules.findings": ("Finding",),
}
__all__ = [
    "HIDPI_SCALE", "Finding", "Picture", "Report",
    "cell_file", "cell_name", "note_step", "notebooks_folder", "run_dot", "watch",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
