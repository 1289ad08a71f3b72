"""non-finite: a NaN or an infinity reached a loss, a gradient or a weight."""

from collections.abc import Iterator

from ..facts.graph import Backward, Value
from ..facts.operations import Op
from ..facts.recording import Recording
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import Pass, RecordedRun

# fmt: off
NON_FINITE = Problem(
    kind="non-finite", level="fault", title="FIRST NON-FINITE VALUE",
    message="{site} {what}, and it reaches {reaches}.",
    advice=Advice("10_nan_one_sample", "{cure}. `nan_to_num` on the loss does not cure it."),
    rank=Rank.WRONG_FORMULA, style="non-finite",
)
# fmt: on
CURES = {
    Op.SPREAD: "The standard deviation of one sample is NaN: skip or merge such a batch",
    Op.LOG: "Use `log_softmax` or `log_prob`, or keep the argument above zero",
    Op.ROOT: "Keep what is under the root above zero, as with `.clamp(min=1e-8)`",
    Op.DIVIDE: "Keep the divisor away from zero, as with `+ 1e-8`",
    Op.EXP: "Clamp the exponent, as with `.clamp(max=20)`",
    Op.MULTIPLY: "Zero times infinity is NaN: mask with a large finite number, such as -1e8",
}
ANY_CURE = "Keep this line's inputs finite, and within what it can take"


def non_finite(run: RecordedRun) -> Iterator[Detection]:
    """Find the first NaN or infinity. Later ones only follow from it."""
    recording, found = run.recording, []
    for pass_ in run.passes:
        if origin := pass_.backward.loss.non_finite_from:
            found.append(_made_by(origin, pass_.backward, "the loss"))
        elif pass_.backward.non_finite_gradient and not _excused_as_loss_scaling(pass_, recording):
            found.append(_in_gradient(pass_))
    for write in recording.non_finite_writes:
        if write.value and (origin := write.value.non_finite_from):
            found.append(_made_by(origin, None, "a weight"))
        what = "takes a step that is not finite"
        found.append(NON_FINITE.at(write.site, what=what, reaches="a weight", cure=ANY_CURE))
    for failure in recording.failures:
        if failure.nan_input and (origin := failure.nan_input.non_finite_from):
            found.append(_made_by(origin, None, str(failure.site)))
    yield from found[:1]


def _excused_as_loss_scaling(pass_: Pass, recording: Recording) -> bool:
    """A gradient scaler overflows half precision on purpose, and then skips the step."""
    is_half = any(str(value.dtype) == "torch.float16" for value in pass_.graph)
    return is_half and not recording.non_finite_writes


def _in_gradient(pass_: Pass) -> Detection:
    backward, steep = pass_.backward, pass_.backward.non_finite_gradient_from
    # A NaN that `where` or `nan_to_num` hid from the loss still spoils the gradient.
    suspects = [steep, *(p for p in steep.parents if p.is_nan)] if steep else pass_.values
    for value in sorted(suspects, key=lambda value: not value.is_nan):
        if value.non_finite_from:
            return _made_by(value.non_finite_from, backward, "a gradient")
    if steep:
        what = f"computes `{steep.op.name}` at a point where its slope is not finite"
        return _made_by(steep, backward, "a gradient", what)
    what = "overflows in the backward pass"
    return NON_FINITE.at(backward.site, backward, what=what, reaches="a gradient", cure=ANY_CURE)


def _made_by(origin: Value, backward: Backward | None, reaches: str, what: str = "") -> Detection:
    number = "NaN" if origin.is_nan else "an infinity"
    if origin.parents and not what:
        shape = list(origin.parents[-1].shape)
        what = f"makes {number} in `{origin.op.name}`, from an input of shape {shape}"
    what, cure = what or f"brings in data that holds {number}", CURES.get(origin.op.family)
    return NON_FINITE.at(origin, backward, what=what, reaches=reaches, cure=cure or ANY_CURE)
