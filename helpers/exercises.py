"""Forwards to `autograd_clinic.course.exercises`, which notebooks import from here."""

from autograd_clinic.course.exercises import *  # noqa: F403
from autograd_clinic.course.exercises import __all__ as __all__
