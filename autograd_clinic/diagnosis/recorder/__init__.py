"""Watches running PyTorch code, and fills a `Recording`. It reports no findings.

`hooks` intercepts PyTorch's calls, and passes each to a log: `forward`, `backward`, `steps`,
`networks`, `syncs` or `numbers`. The logs share a `tracker`, which maps tensors to recorded values,
and a `locator`, which finds the user's line.
"""

from .hooks import Recorder

__all__ = ["Recorder"]
