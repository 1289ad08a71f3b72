"""Names the line that keeps PyTorch code from learning, and marks it on the graph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autograd_clinic.commands.magic import load_ipython_extension
    from autograd_clinic.report.watching import Report, watch
    from autograd_clinic.rules.findings import Finding

__all__ = ["Finding", "Report", "load_ipython_extension", "watch"]

_HOMES = {
    "Finding": "rules.findings",
    "Report": "report.watching",
    "watch": "report.watching",
    "load_ipython_extension": "commands.magic",
}


def __getattr__(name: str) -> Any:
    """Imports wait until a name is used, because a diagnosed script must import PyTorch itself."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
