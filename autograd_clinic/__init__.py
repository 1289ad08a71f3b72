"""Names the line that keeps PyTorch code from learning, and marks it on the graph."""

from autograd_clinic.commands.magic import load_ipython_extension
from autograd_clinic.report import Report, watch
from autograd_clinic.rules.findings import Finding

__all__ = ["Finding", "Report", "load_ipython_extension", "watch"]
