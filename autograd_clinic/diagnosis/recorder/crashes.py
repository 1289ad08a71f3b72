"""Describes the values that a failing line reads, while its frames still exist."""

import ast
import linecache
from itertools import islice
from types import FrameType, TracebackType
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..facts.recording import Crash, Operand
from .names import variables_of
from .tracker import Tracker, tensors_in

ORDINARY_ERRORS = (TypeError, ValueError, LookupError, RuntimeError, AttributeError, AssertionError)


def describe_crash(tracker: Tracker, error: BaseException) -> Crash | None:
    own, passed, entry = [], [], error.__traceback__
    while entry is not None:
        if tracker.locator.is_own(entry.tb_frame.f_code):
            own.append(entry)
        elif entry.tb_frame.f_code.co_qualname == "Recorder.__torch_function__":
            call = entry.tb_frame.f_locals  # of the PyTorch function that failed
            passed = tensors_in((*call["args"], *call["kwargs"].values()))
        entry = entry.tb_next
    if not own or not isinstance(error, ORDINARY_ERRORS):
        return None
    sites = []
    for entry in own:
        code = entry.tb_frame.f_code
        sites.append(tracker.locator.site(code.co_filename, entry.tb_lineno, code.co_qualname))
    if sites[-1].source.startswith(("raise ", "assert ")):  # the author has said what is wrong
        return None
    things = _read_by(own[-1])
    for number, tensor in enumerate(passed[:3], 1):
        if not any(tensor is thing for thing in things.values()):
            things["a weight" if isinstance(tensor, nn.Parameter) else f"input {number}"] = tensor
    operands = []
    for name, thing in things.items():
        # An argument was made where a caller gave it its first name.
        holders = (
            (site, variable)
            for site, entry in zip(sites, own)
            for variable, held in variables_of(entry.tb_frame)
            if held is thing
        )
        site, variable = next(holders, (sites[-1], name.strip("`")))
        value = tracker.known(thing) if isinstance(thing, Tensor) else None
        if value:
            tracker.keep(value)
        place = next((place for place, tensor in enumerate(passed) if tensor is thing), None)
        dtype, device = _dtype(thing), str(thing.device) if isinstance(thing, Tensor) else ""
        items = [type(item).__name__ for item in thing[:64]] if type(thing) in (tuple, list) else []
        operands.append(
            Operand(name, _described(thing), dtype, device, items, value, place, site, variable)
        )
    site = tracker.locator.site(*sites[-1].place, sites[-1].function, [None, *sites][-2])
    return Crash(site, f"{type(error).__name__}: {error}".splitlines()[0], operands)


def _read_by(entry: TracebackType) -> dict[str, Any]:
    """Return the data that the failing expression names, such as `obs` and `self.obs`."""
    code = entry.tb_frame.f_code
    positions = islice(code.co_positions(), entry.tb_lasti // 2, None)
    line, last_line, column, last_column = next(positions)
    start, end = (line or 0, column or 0), (last_line or 0, last_column or 0)
    found = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
        is_read = isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Load)
        if isinstance(node, ast.expr) and is_read and start <= (node.lineno, node.col_offset) < end:
            thing = _value_of(node, entry.tb_frame)
            if isinstance(thing, (Tensor, np.ndarray, np.generic, tuple, list, int, float)):
                found[f"`{ast.unparse(node)}`"] = thing
    return found


def _value_of(node: ast.expr, frame: FrameType) -> Any:
    """Look a name up without running any of the user's code."""
    if isinstance(node, ast.Attribute):
        return getattr(_value_of(node.value, frame), "__dict__", {}).get(node.attr)
    return (frame.f_globals | dict(variables_of(frame))).get(getattr(node, "id", ""))


def _dtype(thing: Any) -> str:
    return str(getattr(thing, "dtype", "")).removeprefix("torch.")


def _described(thing: Any, is_inside: bool = False) -> str:
    if isinstance(thing, Tensor):
        return f"tensor {list(thing.shape)}, {_dtype(thing)}, {thing.device}"
    if isinstance(thing, np.ndarray):
        return f"array {list(thing.shape)}, {thing.dtype}"
    if isinstance(thing, (tuple, list)) and not is_inside:
        items = "; ".join(dict.fromkeys(_described(item, True) for item in thing[:64]))
        return f"{type(thing).__name__} of {len(thing)} ({items})"
    is_a_number = isinstance(thing, (int, float, np.generic)) and not is_inside
    return type(thing).__name__ + (f" {thing}" if is_a_number else "")
