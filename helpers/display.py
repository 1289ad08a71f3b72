"""Forwards to `autograd_clinic.course.display`, which notebooks import from here."""

from autograd_clinic.course.display import *  # noqa: F403
from autograd_clinic.course.display import __all__ as __all__
