"""Forwards to `autograd_clinic.course.loader`, which notebooks import from here."""

from autograd_clinic.course.loader import *  # noqa: F403
from autograd_clinic.course.loader import __all__ as __all__
