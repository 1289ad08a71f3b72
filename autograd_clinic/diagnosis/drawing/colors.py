"""The marked graph's colours. Each has a shape, a line style or a word that says the same."""

import io
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL import Image

RED, PALE_RED, BLUE, PALE_BLUE = "#b3261e", "#fde7e5", "#1f5fa8", "#dcebfb"
GREEN, PALE_GREEN, YELLOW = "#1a6b35", "#e2f4e6", "#fff3b0"
INK, GREY, PALE_GREY = "#1f2328", "#6a737d", "#eeeeee"
_SHADES_OF_TEXT = {INK: 6, GREY: 1, RED: 4, BLUE: 4, GREEN: 4}
_BACKGROUNDS = ("white", PALE_RED, PALE_BLUE, PALE_GREEN, PALE_GREY, YELLOW)


def as_small_png(image: "Image.Image") -> bytes:
    """Save with a fixed palette, which halves the file and keeps the pale colours apart."""
    from PIL import Image

    file = io.BytesIO()
    image.convert("RGB").quantize(palette=_palette(), dither=Image.Dither.NONE).save(file, "png")
    return file.getvalue()


@cache
def _palette() -> "Image.Image":
    from PIL import Image, ImageColor

    channels = [channel for background in _BACKGROUNDS for channel in ImageColor.getrgb(background)]
    for color, count in _SHADES_OF_TEXT.items():
        for shade in range(count):
            channels += [c + (255 - c) * shade // count for c in ImageColor.getrgb(color)]
    palette = Image.new("P", (1, 1))
    palette.putpalette(channels)
    return palette
