"""The marked graph. It draws whatever marks it is given, and knows no rule."""

from autograd_clinic.drawing.boxes import Diagram, fold_into_boxes
from autograd_clinic.drawing.dot import describe, to_dot
from autograd_clinic.drawing.pair import side_by_side

__all__ = ["Diagram", "describe", "fold_into_boxes", "side_by_side", "to_dot"]
