"""crash: an ordinary error of a type, a shape, an index or a device ended the run."""

import re
from collections.abc import Iterator

from ..facts.graph import Value
from ..facts.recording import Crash, Operand
from ..facts.sites import Site
from ..facts.walks import walk
from . import lines
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import RecordedRun
from .source import Source

# fmt: off
CRASH = Problem(
    kind="crash", level="fault", title="RAISES AN ERROR",
    message="{failing} raised {error}. {odd}", rank=Rank.ROOT,
)
# What PyTorch's error is about, and the advice for it.
ADVICE = {
    "device": Advice("21_two_devices", "Make the tensor on the device of the others, or move it "
        "with `x = x.to(device)`."),
    "dtype": Advice("20_method", "Convert it where it is made: a network needs `.float()`, and an "
        "index needs `.long()`. NumPy's numbers are `float64` unless you ask for `float32`."),
    "unpack": Advice("26_old_gym", "Give a name to each value. Gymnasium's `step` returns "
        "five values and its `reset` two. The old `gym` returned four and one."),
    "type": Advice("26_old_gym", "Look at what this line really returns. Gymnasium's `reset` "
        "returns a pair, so write `obs, _ = env.reset()`."),
    "shape": Advice("06_broadcast_in_loss", "Compare these values and their shapes with what "
        "you expect, and correct the first line that makes a wrong one."),
}
# fmt: on
_ABOUT_A_DTYPE = "(?i)dtype|scalar type|must be (long|tensors of)|implemented for|cast"


def crash(run: RecordedRun) -> Iterator[Detection]:
    found, is_autograds = run.recording.crash, any(one.error for one in run.recording.passes)
    if found is None or (is_autograds and not re.search("shape|dtype|device", found.error)):
        return
    topic, odd = _odd_one(found)
    made_at = {operand: _made_at(operand, run.source, operand is odd) for operand in found.operands}
    site = (odd and made_at[odd]) or found.site
    words = f"The odd one is {odd.name}, which {site} made." if odd and site != found.site else ""
    rows = [(o.name.strip("`"), o.description, str(made_at[o] or "")) for o in found.operands[:6]]
    details = {"failing": found.site, "error": found.error.rstrip(". "), "odd": words}
    table = (("value", "is", "made at"), *rows) if rows else ()
    yield CRASH.at(site, advice=ADVICE[topic], rows=table, **details)


def _odd_one(found: Crash) -> tuple[str, Operand | None]:
    """Return what the error is about, and the operand at fault if the error tells which it is."""
    passed = [o for o in found.operands if o.place is not None and not (o.value and o.value.weight)]
    if "unpack" in found.error:
        return "unpack", None
    if "device" in found.error:
        return "device", next((o for o in passed if o.device == "cpu"), None)
    if passed and re.search(_ABOUT_A_DTYPE, found.error):
        if re.search("(?i)ind(ex|ices)", found.error):
            return "dtype", next((o for o in passed if o.place and o.dtype != "int64"), None)
        return "dtype", next((o for o in passed if o.dtype != "float32"), None)
    # A sequence whose items are of several kinds cannot become a tensor.
    mixed = [o for o in found.operands if {"dict", "NoneType", "tuple"}.intersection(o.item_types)]
    return ("type", mixed[0]) if mixed else ("shape", None)


def _made_at(operand: Operand, source: Source, is_odd: bool) -> Site | None:
    assigned = lines.assignment(source, operand.held_at, operand.variable)
    if (value := operand.value) is None:
        is_a_pair = operand.item_types[1:] == ["dict"]
        return (is_a_pair and source.only(r"^[\w.]+ = .*\.reset\([^()]*\)$")) or assigned

    def alike(later: Value) -> list[Value]:
        return [p for p in later.parents if p.dtype == later.dtype and p.weight is None][:1]

    # A wrong dtype is handed on, so it was made by the first value that had it.
    first = walk([value], alike)[-1] if is_odd else value
    if first.op.name == "data_in":  # such as `from_numpy`, which we do not see
        return assigned or first.site
    return None if first.weight else first.calling_site
