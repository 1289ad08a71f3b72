"""overwritten: something that a backward pass needs was changed after its forward pass."""

from collections.abc import Iterator

from ..facts.graph import Write
from . import reuse
from .expressions import weights_behind
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import Pass, RecordedRun
from .words import name_weights

# fmt: off
REBUILD_AFTER_THE_STEP = Advice("05_ppo_shared_encoder", "Build {backward.loss:the loss} after "
    "that step: run its whole forward pass there, starting at {start}.{clear}")
STEP_ONCE = Advice("05_ppo_shared_encoder", "Add the losses up in the loop. After it, call "
    "`zero_grad()`, `backward()` and `step()` once.")
MAKE_A_NEW_TENSOR = Advice("05_ppo_shared_encoder", "Make a new tensor instead: `x = x + y` for "
    "`x += y`, or clone it first.")
WRITE_AFTER_BACKWARD = Advice("05_ppo_shared_encoder", "Move this line below the backward pass at "
    "{backward}.")
OVERWRITTEN = Problem(
    kind="overwritten", level="fault", title="OVERWRITTEN",
    message="{site} {changes}. The backward pass at {backward} still needs the old numbers, "
    "because {backward.loss:the loss} (built at {backward.loss.site}) was computed from them."
    "{silence}", rank=Rank.STOPS_BACKWARD, style="write",
)
SILENCE = (" A fused step or a write through `.data` skips PyTorch's check, so there is no error, "
    "only a wrong gradient.")
# fmt: on


def overwritten(run: RecordedRun) -> Iterator[Detection]:
    for pass_ in run.passes:
        backward = pass_.backward
        # If the pass succeeded, the write got past the version counter.
        if not (backward.found_modified or (backward.error is None and not backward.partial)):
            continue
        for value, write in backward.overwritten:
            is_stale = write.weight is not None and reuse.outlived_its_update(value, backward)
            if is_stale and not reuse.steps_too_often(pass_):
                continue  # stale-graph
            saved = f"a tensor saved at {value.site}"
            what = name_weights([write.weight]) if write.weight else saved
            changes = f"writes in place to {what}"
            if write.optimizer is not None:
                changes = f"calls `{write.optimizer.name}.step()`, which changes {what}"
            details = reuse.details(pass_, reuse.shared_with_another_loss(pass_))
            details |= {"changes": changes, "silence": "" if backward.error else SILENCE}
            advice = STEP_ONCE if is_stale else _choose_advice(pass_, write)
            details |= {"advice": advice, "weights": weights_behind(*backward.losses)}
            yield OVERWRITTEN.at(write.site, backward, value, write=write, **details)
            break


def _choose_advice(pass_: Pass, write: Write) -> Advice:
    if write.weight is None:
        return MAKE_A_NEW_TENSOR
    if write.optimizer is None and not write.weight.applied:
        return WRITE_AFTER_BACKWARD
    shared = reuse.shared_with_another_loss(pass_)
    changed = [v for v, _ in pass_.backward.overwritten]
    is_all_shared = all(value.first_pass is not pass_.backward for value in changed)
    if is_all_shared and reuse.needs_only_as_constants(pass_, shared):
        return reuse.DETACH_WHAT_IS_SHARED
    return REBUILD_AFTER_THE_STEP
