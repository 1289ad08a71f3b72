"""missing-stop-gradient: a target or an advantage is still attached to a network."""

from collections.abc import Iterator
from dataclasses import replace

from autograd_clinic.diagnosis.facts.graph import Backward, Value, Weight
from autograd_clinic.diagnosis.facts.walks import graph_of
from autograd_clinic.diagnosis.rules import advice, kinds
from autograd_clinic.diagnosis.rules.expressions import outer_site, trained_by
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.roles import Run


def attached_target(run: Run) -> Iterator[Observation]:
    for seen in run.training:
        for found in seen.regressions:
            if not any(prediction.attached for prediction in found.predictions):
                continue  # cut-graph
            for term in found.bootstraps:
                assert term.value is not None
                if form := _if_harmful(kinds.ATTACHED_TARGET, run, seen.backward, term.value):
                    joined = term.joined_at or found.error
                    if form is kinds.ATTACHED_TARGET and _changes_no_update(
                        run, seen.backward, term.value
                    ):
                        form = kinds.WASTEFUL_TARGET
                    yield observe(
                        form,
                        advice.DETACH_THE_TARGET,
                        joined.site,
                        during=seen.backward,
                        at=joined,
                        weights=trained_by(term.value),
                    )


def attached_advantage(run: Run) -> Iterator[Observation]:
    for seen in run.training:
        for found in seen.policy_gradients:
            is_trained = found.product in seen.in_graph and found.log_probability.attached
            for term in found.baselines[:1] if is_trained else ():
                assert term.value is not None
                if form := _if_harmful(kinds.ATTACHED_ADVANTAGE, run, seen.backward, term.value):
                    joined = term.joined_at or found.product
                    yield observe(
                        form,
                        advice.DETACH_THE_ADVANTAGE,
                        joined.site,
                        during=seen.backward,
                        at=joined,
                        weights=trained_by(term.value),
                        product=found.product.site,
                    )


def gradient_in_synced_copy(run: Run) -> Iterator[Observation]:
    """Whatever the loss looks like, a network that is only ever copied into needs no gradient."""
    copies = {weight for weight in run.copies if not weight.optimizers}
    for seen in run.training:
        backward = seen.backward
        if not backward.applied or any(found.bootstraps for found in seen.regressions):
            continue
        for value in seen.graph if copies & backward.reached else ():
            weights = frozenset(value.output_of.network.weights if value.output_of else ())
            if (
                weights
                and weights <= copies
                and weights <= backward.reached
                and _changes_no_update(run, backward, value)
            ):
                yield observe(
                    kinds.ATTACHED_COPY,
                    advice.RUN_THE_COPY_WITHOUT_GRAPH,
                    outer_site(value),
                    during=backward,
                    at=value,
                    weights=weights,
                )
                break


def _changes_no_update(run: Run, backward: Backward, bootstrap: Value) -> bool:
    if any(seen.backward.error and seen.backward.key == backward.key for seen in run.passes):
        return False  # its graph may be what the pass failed on
    weights = trained_by(bootstrap)
    if backward.applied:
        return weights.isdisjoint(backward.applied)
    return not any(weight.optimizers for weight in weights)


def _if_harmful(form: kinds.Form, run: Run, backward: Backward, value: Value) -> kinds.Form | None:
    behind = [v for v in graph_of(value) if not v.weight]
    for later in run.passes:
        crashed = later.backward.found_freed and later.backward.index > backward.index
        if crashed and later.backward.key != backward.key and not later.in_graph.isdisjoint(behind):
            return replace(form, rank=kinds.Rank.ROOT)
    # A critic's input may come from the actor, whose own gradient says nothing of the critic.
    weights = trained_by(value)
    if call := next((v.output_of for v in behind if v.output_of), None):
        weights = weights.intersection(call.network.weights)
    return None if _excused_as_cleared_before_use(run, backward, weights) else form


def _excused_as_cleared_before_use(run: Run, backward: Backward, own: frozenset[Weight]) -> bool:
    piles_up = run.recording.step_count and any(not weight.optimizers for weight in own)
    return not (piles_up or own & backward.applied)
