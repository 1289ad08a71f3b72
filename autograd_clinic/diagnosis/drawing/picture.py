"""A PNG with a description. Unlike SVG, it shows in a notebook that is not yet trusted.

This package imports Pillow only where it draws. A diagnosed script's Python, which may lack it,
only writes a graph's source.
"""

import base64
import html
import io
import os
import struct
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from shutil import which
from typing import Any

from ..facts.text import escape_control_codes

# Pictures are drawn at twice the size at which they are shown, to stay sharp.
HIDPI_SCALE = 2
LAYOUT_SECONDS = 20
SOURCE_SUFFIXES = (".py", ".pyw", ".ipynb")


class GraphvizError(RuntimeError):
    """Graphviz is missing, or could not draw a graph."""


@dataclass(frozen=True)
class Picture:
    png: bytes = field(repr=False)
    description: str

    def __post_init__(self) -> None:
        from PIL import Image

        # Line drawings need few colours, and a palette makes a notebook a third of the size.
        image, file = Image.open(io.BytesIO(self.png)).convert("RGB"), io.BytesIO()
        image.quantize(256, Image.Quantize.MAXCOVERAGE).save(file, "png", optimize=True)
        object.__setattr__(self, "png", file.getvalue())
        object.__setattr__(self, "description", escape_control_codes(self.description))

    @property
    def width(self) -> int:
        return struct.unpack(">I", self.png[16:20])[0] // HIDPI_SCALE

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the PNG. It replaces another PNG, and no other kind of file."""
        path = Path(path)
        holds_something_else = path.is_file() and path.read_bytes()[:4] not in (b"", self.png[:4])
        if holds_something_else or path.suffix.lower() in SOURCE_SUFFIXES:
            raise ValueError(
                f"Will not write a picture over {path}. Choose a name that ends in .png."
            )
        path.write_bytes(self.png)

    def as_html(self) -> str:
        source = f"data:image/png;base64,{base64.b64encode(self.png).decode()}"
        return f'<img src="{source}" width="{self.width}" alt="{html.escape(self.description)}">'

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data = {"image/png": base64.b64encode(self.png).decode(), "text/plain": self.description}
        return data, {"image/png": {"width": self.width, "alt": self.description}}


def run_dot(source: str, file_format: str = "png") -> bytes:
    # A kernel that was started without activating its environment still finds that one's dot.
    folders = [os.path.dirname(sys.executable), os.path.join(sys.prefix, "Library", "bin")]
    program = which("dot") or which("dot", path=os.pathsep.join(folders))
    if program is None:
        raise GraphvizError(
            "Graphviz's `dot` program was not found. Install it with `conda install graphviz`, "
            "`sudo apt install graphviz` or `brew install graphviz`."
        )
    command = [program, f"-T{file_format}"]
    if file_format == "png":
        command.append(f"-Gdpi={72 * HIDPI_SCALE}")
    try:
        text = source.encode(errors="replace")
        done = subprocess.run(command, input=text, capture_output=True, timeout=LAYOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise GraphvizError(f"Graphviz did not finish within {LAYOUT_SECONDS} s.") from None
    if done.returncode:
        raise GraphvizError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
