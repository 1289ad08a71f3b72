"""non-finite: a NaN or an infinity reached a loss, a gradient or a weight."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Backward, Value
from autograd_clinic.diagnosis.facts.operations import Op
from autograd_clinic.diagnosis.facts.recording import Recording
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.rules import advice, kinds, words
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.roles import Pass, Run

_ADVICE = {
    Op.SPREAD: advice.SKIP_ONE_SAMPLE,
    Op.LOG: advice.USE_LOG_SOFTMAX,
    Op.ROOT: advice.PAD_THE_ROOT,
    Op.DIVIDE: advice.PAD_THE_DIVISOR,
    Op.EXP: advice.CLAMP_THE_EXPONENT,
    Op.MULTIPLY: advice.MASK_WITH_A_NUMBER,
}


def non_finite(run: Run) -> Iterator[Observation]:
    """Only the first one counts: after it, everything is NaN."""
    recording = run.recording
    for seen in run.passes:
        backward = seen.backward
        if origin := backward.loss.non_finite_from:
            yield _observe(origin.site, _makes(origin), "the loss", origin, backward)
            return
        if backward.non_finite_gradient and not _excused_as_loss_scaling(seen, recording):
            yield _in_gradient(seen)
            return
    for write in recording.non_finite_writes:
        if write.value is not None and (origin := write.value.non_finite_from):
            yield _observe(origin.site, _makes(origin), "a weight", origin, None)
        else:
            yield _observe(write.site, "takes a step that is not finite", "a weight", None, None)
        return
    for failure in recording.failures:
        if failure.nan_input is not None and (origin := failure.nan_input.non_finite_from):
            yield _observe(origin.site, _makes(origin), str(failure.site), origin, None)
            return


def _excused_as_loss_scaling(seen: Pass, recording: Recording) -> bool:
    """A gradient scaler overflows half precision on purpose, and then skips the step."""
    is_half = any(str(value.dtype) == "torch.float16" for value in seen.graph)
    return is_half and not recording.non_finite_writes


def _in_gradient(seen: Pass) -> Observation:
    backward = seen.backward
    if steep := backward.non_finite_gradient_from:
        origin = steep.non_finite_from or next(
            (p.non_finite_from for p in steep.parents if p.is_nan), None
        )
        if origin is None:
            what = f"computes `{steep.op.name}` at a point where its slope is not finite"
            return _observe(steep.site, what, "a gradient", steep, backward)
    else:
        # A NaN that `where` or `nan_to_num` hid from the loss still spoils the gradient.
        spoiled = [value for value in seen.values if value.non_finite_from]
        origin = max(spoiled, key=lambda v: v.is_nan).non_finite_from if spoiled else None
    if origin is None:
        return _observe(
            backward.site, "overflows in the backward pass", "a gradient", None, backward
        )
    return _observe(origin.site, _makes(origin), "a gradient", origin, backward)


def _makes(origin: Value) -> str:
    number = "NaN" if origin.is_nan else "an infinity"
    if not origin.parents:
        return f"brings in data that holds {number}"
    shape = words.shape(origin.parents[-1])
    return f"makes {number} in `{origin.op.name}`, from an input of shape {shape}"


def _observe(
    site: Site, what: str, reaches: str, origin: Value | None, backward: Backward | None
) -> Observation:
    fix = _ADVICE.get(origin.op.family if origin else Op.OTHER, advice.CHECK_THE_INPUTS)
    return observe(
        kinds.NON_FINITE, fix, site, during=backward, at=origin, what=what, reaches=reaches
    )
