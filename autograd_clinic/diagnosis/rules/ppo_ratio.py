"""ppo-ratio: the ratio is still exactly 1 on the same samples after the policy has changed."""

from collections.abc import Iterator

from ..facts.graph import Backward, Value
from ..facts.operations import Op
from ..facts.walks import walk
from .expressions import operands, weights_behind
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import RecordedRun, is_sample

# fmt: off
RATIO_OF_ONE = Problem(
    kind="ppo-ratio", level="suspicion", title="RATIO IS ALWAYS 1",
    message="{site} takes the old probability from the current policy. The ratio at {ratio} is "
    "still exactly 1 on the same samples after a step, so clipping never limits the update.",
    advice=Advice("09_ppo_freed_graph", "Store the old policy's numbers once, without a graph and "
    "before the first epoch, and reuse them in every epoch."),
    rank=Rank.BOOKKEEPING,
)
# fmt: on


TOLERANCE = 1e-6


def always_one(run: RecordedRun) -> Iterator[Detection]:
    by_index = {pass_.backward.index: pass_.backward for pass_ in run.training_passes}
    for pass_ in run.training_passes:
        backward = pass_.backward
        previous = by_index.get(backward.previous_index)
        if previous is None or previous.update == backward.update:
            continue
        for ratio in pass_.ratios:
            bounds, old = ratio.value.bounds, ratio.old
            is_one = bounds is not None and all(abs(end - 1) <= TOLERANCE for end in bounds)
            is_recomputed = old.learned and old.update == backward.update
            if not (is_one and is_recomputed) or _excused_as_a_new_rollout(backward, previous):
                continue
            is_shared = old.outer_site.place == ratio.new.outer_site.place
            site, weights = ratio.value.site, weights_behind(ratio.value)
            blamed = site if is_shared else old.outer_site
            yield RATIO_OF_ONE.at(blamed, backward, ratio.value, weights=weights, ratio=site)


def _excused_as_a_new_rollout(backward: Backward, previous: Backward) -> bool:
    """With one update a rollout, a ratio of 1 is right."""
    samples = _samples(backward)
    return not samples or samples != _samples(previous)


def _samples(backward: Backward) -> set[object]:
    """Identify the rollout that a loss was built from, whichever minibatch it picked."""

    def onward(value: Value) -> tuple[Value, ...]:
        if is_sample(value):
            return ()
        picks_rows = value.op.indexed and value.is_a(Op.SLICE, Op.MOVE)
        return operands(value) if picks_rows else value.parents

    return {
        value if value.fingerprint is None else value.fingerprint
        for value in walk([backward.loss], onward)
        if is_sample(value) or value.is_a(Op.RANDOM, Op.NOISE) or value.fingerprint is not None
    }
