"""The graph before a repair and after it, side by side."""

import io

from PIL import Image

from autograd_clinic.drawing.boxes import Diagram
from autograd_clinic.drawing.dot import describe, to_dot
from autograd_clinic.drawing.picture import Picture, run_dot


def side_by_side(before: Diagram, after: Diagram) -> Picture:
    left, right = (Image.open(io.BytesIO(run_dot(to_dot(half)))) for half in (before, after))
    both = Image.new("RGB", (left.width + right.width, max(left.height, right.height)), "white")
    both.paste(left)
    both.paste(right, (left.width, 0))
    file = io.BytesIO()
    both.save(file, "png")
    return Picture(file.getvalue(), f"{describe(before)} After: {describe(after)}")
