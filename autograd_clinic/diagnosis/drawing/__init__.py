"""The marked graph. It draws whatever marks it is given, and knows no rule.

`boxes` folds a recording into a diagram, `sketch` turns that into nodes and arrows, `notes` adds
the marks, and `dot` writes the result. For a pair, `matching` finds what corresponds, `mended`
draws it, and `pair` gives both halves one layout.
"""

from autograd_clinic.diagnosis.drawing.boxes import Diagram, fold_into_boxes
from autograd_clinic.diagnosis.drawing.dot import alone, describe, to_dot
from autograd_clinic.diagnosis.drawing.matching import counterparts, matching_pass
from autograd_clinic.diagnosis.drawing.pair import side_by_side

__all__ = [
    "Diagram",
    "alone",
    "counterparts",
    "describe",
    "fold_into_boxes",
    "matching_pass",
    "side_by_side",
    "to_dot",
]
