"""The entry point that installed `autograd-clinic` commands refer to."""

from autograd_clinic.commands.main import main as main
