"""non-finite: a NaN or an infinity reached a loss, a gradient or a weight."""

from collections.abc import Iterator

from ..facts.graph import Backward, Value
from ..facts.operations import Op
from ..facts.recording import Recording
from ..facts.sites import Site
from . import words
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import Pass, RecordedRun

# fmt: off
SKIP_ONE_SAMPLE = Advice(
    "10_nan_one_sample",
    "The standard deviation of one sample is NaN: skip or merge such a batch. `nan_to_num` on the "
    "loss does not cure it.",
)
USE_LOG_SOFTMAX = Advice(
    "10_nan_one_sample",
    "Use `log_softmax` or `log_prob`, or keep the argument above zero. `nan_to_num` on the loss "
    "does not cure it.",
)
PAD_THE_ROOT = Advice(
    "10_nan_one_sample",
    "Keep what is under the root above zero, as with `.clamp(min=1e-8)`. `nan_to_num` on the loss "
    "does not cure it.",
)
PAD_THE_DIVISOR = Advice(
    "10_nan_one_sample",
    "Keep the divisor away from zero, as with `+ 1e-8`. `nan_to_num` on the loss does not cure it.",
)
CLAMP_THE_EXPONENT = Advice(
    "10_nan_one_sample",
    "Clamp the exponent, as with `.clamp(max=20)`. `nan_to_num` on the loss does not cure it.",
)
MASK_WITH_A_NUMBER = Advice(
    "10_nan_one_sample",
    "Zero times infinity is NaN: mask with a large finite number, such as -1e8. `nan_to_num` on "
    "the loss does not cure it.",
)
CHECK_THE_INPUTS = Advice(
    "10_nan_one_sample",
    "Keep this line's inputs finite, and within what it can take. `nan_to_num` on the loss does "
    "not cure it.",
)
NON_FINITE = Problem(
    kind="non-finite", level="fault", title="FIRST NON-FINITE VALUE",
    message="{site} {what}, and it reaches {reaches}.",
    rank=Rank.WRONG_FORMULA, style="non-finite",
)
# fmt: on


_ADVICE = {
    Op.SPREAD: SKIP_ONE_SAMPLE,
    Op.LOG: USE_LOG_SOFTMAX,
    Op.ROOT: PAD_THE_ROOT,
    Op.DIVIDE: PAD_THE_DIVISOR,
    Op.EXP: CLAMP_THE_EXPONENT,
    Op.MULTIPLY: MASK_WITH_A_NUMBER,
}


def non_finite(run: RecordedRun) -> Iterator[Detection]:
    """Find the first NaN or infinity. Later ones only follow from it."""
    recording = run.recording
    for pass_ in run.passes:
        backward = pass_.backward
        if origin := backward.loss.non_finite_from:
            yield _detect(origin.site, _makes(origin), "the loss", origin, backward)
            return
        if backward.non_finite_gradient and not _excused_as_loss_scaling(pass_, recording):
            yield _in_gradient(pass_)
            return
    for write in recording.non_finite_writes:
        if write.value is not None and (origin := write.value.non_finite_from):
            yield _detect(origin.site, _makes(origin), "a weight", origin, None)
        else:
            yield _detect(write.site, "takes a step that is not finite", "a weight", None, None)
        return
    for failure in recording.failures:
        if failure.nan_input is not None and (origin := failure.nan_input.non_finite_from):
            yield _detect(origin.site, _makes(origin), str(failure.site), origin, None)
            return


def _excused_as_loss_scaling(pass_: Pass, recording: Recording) -> bool:
    """A gradient scaler overflows half precision on purpose, and then skips the step."""
    is_half = any(str(value.dtype) == "torch.float16" for value in pass_.graph)
    return is_half and not recording.non_finite_writes


def _in_gradient(pass_: Pass) -> Detection:
    backward = pass_.backward
    if steep := backward.non_finite_gradient_from:
        origin = steep.non_finite_from or next(
            (p.non_finite_from for p in steep.parents if p.is_nan), None
        )
        if origin is None:
            what = f"computes `{steep.op.name}` at a point where its slope is not finite"
            return _detect(steep.site, what, "a gradient", steep, backward)
    else:
        # A NaN that `where` or `nan_to_num` hid from the loss still spoils the gradient.
        spoiled = [value for value in pass_.values if value.non_finite_from]
        origin = max(spoiled, key=lambda v: v.is_nan).non_finite_from if spoiled else None
    if origin is None:
        return _detect(
            backward.site, "overflows in the backward pass", "a gradient", None, backward
        )
    return _detect(origin.site, _makes(origin), "a gradient", origin, backward)


def _makes(origin: Value) -> str:
    number = "NaN" if origin.is_nan else "an infinity"
    if not origin.parents:
        return f"brings in data that holds {number}"
    shape = words.shape(origin.parents[-1])
    return f"makes {number} in `{origin.op.name}`, from an input of shape {shape}"


def _detect(
    site: Site, what: str, reaches: str, origin: Value | None, backward: Backward | None
) -> Detection:
    fix = _ADVICE.get(origin.op.family if origin else Op.OTHER, CHECK_THE_INPUTS)
    return NON_FINITE.at(site, backward, origin, advice=fix, what=what, reaches=reaches)
