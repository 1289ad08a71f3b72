"""Draws simple shapes for animations. Pillow takes a millisecond a frame, and matplotlib fifty."""

from collections.abc import Sequence
from functools import cache

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from autograd_clinic.diagnosis import HIDPI_SCALE

INK, GREY, PALE, RED, GREEN = "#1f2328", "#8c959f", "#eaeef2", "#b3261e", "#bfe6c8"
Point = tuple[float, float]


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    wanted = font_manager.FontProperties(
        family=["DejaVu Sans"], weight="bold" if bold else "normal"
    )
    return ImageFont.truetype(font_manager.findfont(wanted), size * HIDPI_SCALE)


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width * HIDPI_SCALE, height * HIDPI_SCALE), "white")
        self._draw = ImageDraw.Draw(self.image)

    def line(self, points: Sequence[Point], colour: str, width: float = 1) -> None:
        self._draw.line(_pixels(points), colour, round(width * HIDPI_SCALE), joint="curve")

    def box(self, centre: Point, width: float, height: float, colour: str) -> None:
        self._draw.rectangle(_corners(centre, width, height), colour)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        self._draw.ellipse(_corners(centre, 2 * radius, 2 * radius), colour)

    def text(
        self,
        place: Point,
        text: str,
        colour: str = INK,
        size: int = 12,
        bold: bool = False,
        anchor: str = "mm",
    ) -> None:
        self._draw.text(_pixels([place])[0], text, colour, font(size, bold), anchor, spacing=8)


def _pixels(points: Sequence[Point]) -> list[Point]:
    return [(float(x) * HIDPI_SCALE, float(y) * HIDPI_SCALE) for x, y in points]


def _corners(centre: Point, width: float, height: float) -> list[Point]:
    x, y = centre
    return _pixels([(x - width / 2, y - height / 2), (x + width / 2, y + height / 2)])
