"""Collects facts about running PyTorch code, and judges nothing."""

from autograd_clinic.diagnosis.recorder.hooks import Recorder

__all__ = ["Recorder"]
