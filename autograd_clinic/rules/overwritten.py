"""overwritten: something that a backward pass needs was changed after its forward pass."""

from collections.abc import Iterator

from autograd_clinic.rules import advice, kinds, words
from autograd_clinic.rules.expressions import trained_by
from autograd_clinic.rules.findings import Observation, observe
from autograd_clinic.rules.roles import Run
from autograd_clinic.rules.stale_graph import outlived_its_update

_SILENCE = (
    " A fused step or a write through `.data` skips PyTorch's check, so there is no error, only a "
    "wrong gradient."
)


def overwritten(run: Run) -> Iterator[Observation]:
    for backward in run.recording.passes:
        # If the pass succeeded, the write got past the version counter.
        if not (backward.found_modified or (backward.error is None and not backward.partial)):
            continue
        for value, write in backward.overwritten:
            if write.weight is not None and outlived_its_update(value, backward):
                continue  # stale-graph
            what = f"a tensor saved at {value.site}"
            verb, fix = "writes in place to", advice.MAKE_A_NEW_TENSOR
            if write.weight is not None:
                what, fix = words.name_weights([write.weight]), advice.WRITE_AFTER_BACKWARD
            if write.optimizer is not None:
                verb, fix = f"`{write.optimizer.name}.step()` changed", advice.STEP_LAST
            yield observe(
                kinds.OVERWRITTEN,
                fix,
                write.site,
                during=backward,
                at=value,
                write=write,
                weights=trained_by(*backward.losses),
                changes=f"{verb} {what}",
                loss=words.name_value(backward.loss, "the loss"),
                built=backward.loss.site,
                backward=backward.site,
                silence="" if backward.error else _SILENCE,
            )
            break
