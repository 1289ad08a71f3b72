"""The diagnosis: it records a run of PyTorch code, judges the recording, and draws it.

The course uses only the names in `__all__`. Each is imported when it is first used, because a
diagnosed script must be the first to import PyTorch: it may set variables before it does.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autograd_clinic.diagnosis.drawing.picture import HIDPI_SCALE, Picture, run_dot
    from autograd_clinic.diagnosis.facts.cells import cell_file, cell_name
    from autograd_clinic.diagnosis.report.links import notebooks_folder
    from autograd_clinic.diagnosis.report.watching import Report, watch
    from autograd_clinic.diagnosis.rules.findings import Finding

_MODULES = {
    "drawing.picture": ("HIDPI_SCALE", "Picture", "run_dot"),
    "facts.cells": ("cell_file", "cell_name"),
    "report.links": ("notebooks_folder",),
    "report.watching": ("Report", "watch"),
    "rules.findings": ("Finding",),
}
__all__ = [
    "HIDPI_SCALE", "Finding", "Picture", "Report",
    "cell_file", "cell_name", "notebooks_folder", "run_dot", "watch",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
