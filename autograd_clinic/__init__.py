"""Names the line that keeps PyTorch code from learning, and marks it on the graph."""

from typing import TYPE_CHECKING, Any

from autograd_clinic import diagnosis

if TYPE_CHECKING:
    from autograd_clinic.diagnosis import Finding, Report, note_step, watch
    from autograd_clinic.probes.in_process import probe

__all__ = ["Finding", "Report", "load_ipython_extension", "note_step", "probe", "watch"]


def load_ipython_extension(shell: Any) -> None:
    """Add the `%%diagnose` magic. IPython calls this for `%load_ext autograd_clinic`."""
    from autograd_clinic.commands.magic import register

    register(shell)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "probe":
        from autograd_clinic.probes.in_process import probe

        return probe
    return getattr(diagnosis, name)


def __dir__() -> list[str]:
    return __all__
