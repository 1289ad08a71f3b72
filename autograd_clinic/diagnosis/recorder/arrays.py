"""Copies tensors and observations into small NumPy arrays."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..facts.graph import Array
from .tracker import has_numbers

MAX_ROW_WIDTH, DIGEST_BYTES = 512, 4


def is_readable(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (Tensor, torch.nn.Parameter) and not tensor.is_complex()
    return is_plain and has_numbers(tensor)


def copy_of(tensor: Tensor) -> Array:
    """Copy to a float32 array. Plain `.numpy()` would stop the user from resizing the tensor."""
    if tensor.numel() <= 32:
        return np.array(tensor.tolist(), np.float32)
    return tensor.detach().to("cpu", torch.float32, copy=True).numpy()


def as_rows(batch: Array) -> Array:
    """Flatten each item to a row, with an image's channels first. A long row becomes a hash."""
    if batch.ndim == 4 and batch.shape[-1] <= 4 < batch.shape[1]:
        batch = np.moveaxis(batch, -1, 1)
    rows = batch.reshape(len(batch), -1)
    return rows if rows.shape[1] <= MAX_ROW_WIDTH else np.array([*map(_digest, rows)], np.float32)


def _digest(row: Array) -> tuple[int, ...]:
    """Hash a row so that `pixels` and `pixels / 255` agree. The odd factor avoids rounding ties."""
    with np.errstate(all="ignore"):
        levels = np.rint(row * (254.318 / (np.abs(row).max() or 1))).astype(np.int16)
    return tuple((zlib.crc32(levels.tobytes()) if levels.any() else 0).to_bytes(DIGEST_BYTES))


def flat_rows(thing: Any, count: int) -> Array:
    """Return observations or actions of any space as one row for each of `count` environments."""
    if isinstance(thing, Tensor):
        if not is_readable(thing):
            raise TypeError("the tensor holds no numbers")
        array = copy_of(thing)
    elif isinstance(thing, (Mapping, tuple)):
        parts = [thing[key] for key in sorted(thing)] if isinstance(thing, Mapping) else thing
        return np.hstack([flat_rows(part, count) for part in parts])
    else:
        array = np.array(thing, np.float32)
    if array.ndim > 1 and len(array) == count and (count > 1 or array.ndim > 3):
        return as_rows(array)
    return as_rows(array[None] if count == 1 else array.reshape(count, -1))
