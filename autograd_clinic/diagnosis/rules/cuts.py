"""Finding the cut between a value and the weights that its numbers came from."""

import heapq
from collections.abc import Collection
from dataclasses import replace
from itertools import count

from autograd_clinic.diagnosis.facts.graph import Value, Weight
from autograd_clinic.diagnosis.facts.operations import Op
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.rules import advice
from autograd_clinic.diagnosis.rules.expressions import calling_site, operands
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.kinds import Form
from autograd_clinic.diagnosis.rules.roles import Pass, is_draw
from autograd_clinic.diagnosis.rules.sampling import advice_for_a_cut_draw


def find_cut(
    seen: Pass, start: Value, weights: Collection[Weight], integers: bool = False
) -> Value | None:
    """The first value without a graph on the path from `weights` to `start` with fewest cuts."""
    order = count()
    queue: list[tuple[int, int, int, Value, Value | None]] = [(0, 0, 0, start, None)]
    visited = set()
    while queue:
        cuts, length, _, value, cut = heapq.heappop(queue)
        if value in visited:
            continue
        visited.add(value)
        if value.weight in weights and cut is not None:
            return cut
        passes_gradient = value.attached and value.weight is None
        for parent in value.parents if integers else operands(value):
            if not parent.attached and _excused_as_a_constant(seen, parent, value):
                continue
            cuts_here = parent.attached and not passes_gradient
            # A path that is cut twice would not be mended by removing one cut.
            toll = cuts_here or value.is_a(Op.DETACH)
            entry = cuts + toll, length + 1, next(order), parent, value if cuts_here else cut
            heapq.heappush(queue, entry)
    return None


def _excused_as_a_constant(seen: Pass, parent: Value, child: Value) -> bool:
    """A target, an advantage and an old log-probability are cut on purpose."""
    return seen.is_meant_as_constant(parent, child)


def _explain(cut: Value) -> tuple[Site, str, advice.Advice]:
    """The line to blame, what it does, and how to mend it."""
    if is_draw(cut) and cut.is_float:
        return cut.site, "draws a sample that has no graph", advice.USE_RSAMPLE
    if cut.is_a(Op.DETACH):
        return cut.site, f"drops the graph with {_spelled(cut)}", advice.REMOVE_DETACH
    if cut.is_a(Op.ESCAPE):
        what = "turns a tensor into plain numbers, which have no graph"
        return cut.site, what, advice.KEEP_THE_TENSOR
    if cut.is_a(Op.REWRAP, Op.LEAF):
        what = "copies the numbers into a new tensor with no graph"
        return cut.site, what, advice.DO_NOT_REWRAP
    if not cut.is_float:
        what = f"uses `{cut.op.name}`, which has no gradient"
        return cut.site, what, advice.USE_A_DIFFERENTIABLE_LOSS
    if cut.checkpoint is not None:
        what = "runs a reentrant checkpoint, which builds no graph if no input requires a gradient"
        return cut.checkpoint, what, advice.CHECKPOINT_WITHOUT_REENTRY
    if cut.switched_off_at is None:
        return cut.site, "runs while gradients are switched off", advice.SWITCH_GRADIENTS_ON
    ran_at = calling_site(cut)
    what = f"switches gradients off for the forward pass at {ran_at}"
    return cut.switched_off_at, what, advice.SWITCH_GRADIENTS_ON


def _spelled(cut: Value) -> str:
    return "`.data`" if cut.op.name == "data" else "`.detach()`"


def observe_cut(
    form: Form, seen: Pass, cut: Value, weights: frozenset[Weight], **details: object
) -> Observation:
    site, what, fix = _explain(cut)
    if is_draw(cut) and cut.is_float:
        form, fix = replace(form, kind="sampling"), advice_for_a_cut_draw(seen, cut)
    if cut.is_a(Op.DETACH) and any(use.is_a(Op.ESCAPE) for use in seen.children.get(cut, ())):
        fix = advice.KEEP_THE_TENSOR  # without the cut, `.numpy()` would only raise
    details |= {"what": what, "spelled": _spelled(cut)}
    return observe(
        form, fix, site, during=seen.backward, at=cut, write=None, weights=weights, **details
    )
