"""missing-stop-gradient: a target or an advantage is still attached to a network."""

from collections.abc import Iterator
from dataclasses import replace

from ..facts.graph import Backward, Value, Weight
from ..facts.walks import graph_of
from .expressions import weights_behind
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import RecordedRun

# fmt: off
DETACH_THE_TARGET = Advice("03_dqn_target_attached", "Compute the target under `torch.no_grad()`, "
    "and keep the prediction attached.")
ATTACHED_TARGET = Problem(
    kind="missing-stop-gradient", level="suspicion", title="TARGET NOT DETACHED",
    message="{site} builds a target that is still attached, so the loss also sends a gradient "
    "through the target into {weights}.",
    advice=DETACH_THE_TARGET, rank=Rank.MINOR, style="leak", follows_from=("stale-graph",),
)
WASTEFUL_TARGET = Problem(
    kind="missing-stop-gradient", level="suspicion", title="TARGET NOT DETACHED",
    message="{site} builds a target that is still attached, so gradients pile up in {weights}. No "
    "step uses them, so this changes no update: it only costs time and memory.",
    advice=DETACH_THE_TARGET, rank=Rank.WASTE, style="leak", follows_from=("stale-graph",),
)
ATTACHED_COPY = Problem(
    kind="missing-stop-gradient", level="suspicion", title="TARGET NOT DETACHED",
    message="{site} runs a target network with its graph attached, so gradients pile up in "
    "{weights}. No step uses them, so this changes no update: it only costs time and memory.",
    advice=Advice("03_dqn_target_attached", "Run the target network under `torch.no_grad()`."),
    rank=Rank.WASTE, style="leak",
)
ATTACHED_ADVANTAGE = Problem(
    kind="missing-stop-gradient", level="suspicion", title="ADVANTAGE NOT DETACHED",
    message="{site} builds an advantage that is still attached, so the policy loss at "
    "{product.site} also trains {weights}.",
    advice=Advice("07_advantage_attached", "Detach the advantage where it multiplies the "
    "log-probability, and only there."),
    rank=Rank.WRONG_FORMULA, style="leak", follows_from=("stale-graph",),
)
# fmt: on


def attached_target(run: RecordedRun) -> Iterator[Detection]:
    for pass_ in run.training_passes:
        for found in pass_.regressions:
            if not any(prediction.attached for prediction in found.predictions):
                continue  # cut-graph
            for term in found.bootstraps:
                assert term.value is not None
                backward, weights = pass_.backward, weights_behind(term.value)
                problem = _if_harmful(ATTACHED_TARGET, run, backward, term.value)
                if problem is ATTACHED_TARGET and _changes_no_update(run, backward, term.value):
                    problem = WASTEFUL_TARGET
                if problem:
                    yield problem.at(term.joined_at or found.error, backward, weights=weights)


def attached_advantage(run: RecordedRun) -> Iterator[Detection]:
    for pass_ in run.training_passes:
        for found in pass_.policy_gradients:
            is_trained = found.product in pass_.in_graph and found.log_probability.attached
            for term in found.baselines[:1] if is_trained else ():
                assert term.value is not None
                if problem := _if_harmful(ATTACHED_ADVANTAGE, run, pass_.backward, term.value):
                    joined, weights = term.joined_at or found.product, weights_behind(term.value)
                    yield problem.at(joined, pass_.backward, weights=weights, product=found.product)


def gradient_in_synced_copy(run: RecordedRun) -> Iterator[Detection]:
    """Find a gradient in a network that is only copied into, whatever the loss."""
    copies = {weight for weight in run.copies if not weight.optimizers}
    for pass_ in run.training_passes:
        backward = pass_.backward
        if not backward.applied or any(found.bootstraps for found in pass_.regressions):
            continue
        for value in pass_.graph if copies & backward.reached else ():
            weights = frozenset(value.output_of.network.weights if value.output_of else ())
            is_a_copy = weights and weights <= copies & backward.reached
            if is_a_copy and _changes_no_update(run, backward, value):
                yield ATTACHED_COPY.at(value.outer_site, backward, value, weights=weights)
                break


def _changes_no_update(run: RecordedRun, backward: Backward, bootstrap: Value) -> bool:
    if any(pass_.backward.error and pass_.backward.key == backward.key for pass_ in run.passes):
        return False  # its graph may be what the pass failed on
    weights = weights_behind(bootstrap)
    if backward.applied:
        return weights.isdisjoint(backward.applied)
    return not any(weight.optimizers for weight in weights)


def _if_harmful(
    problem: Problem, run: RecordedRun, backward: Backward, value: Value
) -> Problem | None:
    """Return the problem to report for an attached value, or None if it does no harm."""
    behind = [v for v in graph_of(value) if not v.weight]
    for later in run.passes:
        crashed = later.backward.found_freed and later.backward.index > backward.index
        if crashed and later.backward.key != backward.key and not later.in_graph.isdisjoint(behind):
            return replace(problem, rank=Rank.ROOT)
    # A critic's input may come from the actor, whose own gradient says nothing of the critic.
    weights = weights_behind(value)
    if call := next((v.output_of for v in behind if v.output_of), None):
        weights = weights.intersection(call.network.weights)
    return None if _excused_as_cleared_before_use(run, backward, weights) else problem


def _excused_as_cleared_before_use(
    run: RecordedRun, backward: Backward, own: frozenset[Weight]
) -> bool:
    piles_up = run.recording.step_count and any(not weight.optimizers for weight in own)
    return not (piles_up or own & backward.applied)
