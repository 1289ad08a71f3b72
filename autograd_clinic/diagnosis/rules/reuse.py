"""How a backward pass uses an older part of its graph. Shared by stale-graph and overwritten."""

from collections.abc import Iterator
from typing import Any

from ..facts.graph import Backward, Value
from ..facts.operations import Op
from ..facts.text import listing
from ..facts.walks import graph_of, walk, weights_in
from .expressions import examples, weights_behind
from .findings import Advice
from .roles import Pass

DETACH_WHAT_IS_SHARED = Advice(
    "05_ppo_shared_encoder",
    "This loss should not train anything through {shared}. Add `.detach()` where this loss reads "
    "that, at {use}, and nowhere else.",
)


def outlived_its_update(value: Value, backward: Backward) -> bool:
    """Return True if the value is older than this loss's previous backward pass."""
    return value.passes_before <= backward.previous_index


def is_copy_of_weight(value: Value) -> bool:
    return all(v.weight or v.is_a(Op.COPY, Op.UNSEEN) for v in graph_of(value))


def old_inputs(backward: Backward) -> list[Value]:
    """Return the old values that the new part of this pass's graph reads, newest first."""
    by_step = any(w.weight and outlived_its_update(v, backward) for v, w in backward.overwritten)

    def is_old(value: Value) -> bool:
        if value.weight is not None:
            return False
        if backward.found_freed:
            return value.first_pass is not backward or value.is_a(Op.UNSEEN)
        if backward.found_modified:
            if not backward.overwritten:
                return value.is_a(Op.UNSEEN)
            return by_step and outlived_its_update(value, backward)
        is_reused = value.first_pass is not backward or bool(backward.overwritten)
        is_from_earlier = value.update < backward.update and outlived_its_update(value, backward)
        return backward.error is None and is_reused and is_from_earlier

    reached = walk(backward.losses, lambda v: () if is_old(v) else v.gradient_parents)
    return list(examples(sorted(filter(is_old, reached), key=lambda value: -value.serial)))


def steps_too_often(pass_: Pass) -> bool:
    """Return True if a policy's losses were all built first, and then each gets a step."""
    backward = pass_.backward
    if not (backward.overwritten and pass_.policy_gradients) or pass_.ratios:
        return False
    runs_a_network = (v for v in pass_.graph if any(parent.weight for parent in v.parents))
    return all(
        outlived_its_update(v, backward) and v.first_pass is backward for v in runs_a_network
    )


def shared_with_another_loss(pass_: Pass) -> list[Value]:
    def is_shared(value: Value) -> bool:
        return value.weight is None and value.first_pass is not pass_.backward

    reached = walk(pass_.backward.losses, lambda v: () if is_shared(v) else v.gradient_parents)
    return list(filter(is_shared, reached))


def needs_only_as_constants(pass_: Pass, shared: list[Value]) -> bool:
    """Return True if detaching `shared` takes no needed gradient from any weight."""
    if pass_.meant_to_train.isdisjoint(shared):
        return True
    stops = set(shared)
    own = weights_in(
        walk(pass_.backward.losses, lambda v: () if v in stops else v.gradient_parents)
    )
    own_learners = {optimizer for weight in own for optimizer in weight.optimizers}
    behind = weights_behind(*shared)
    have_had_their_step = all(w.applied or not w.optimizers for w in behind) and all(
        value.first_pass and value.first_pass.applied for value in shared
    )
    is_separate = all(own_learners.isdisjoint(weight.optimizers) for weight in behind)
    return bool(own_learners) and is_separate and have_had_their_step


def details(pass_: Pass, shared: list[Value]) -> dict[str, Any]:
    """Return the `{fields}` that the advice of both kinds can use."""
    shared = list(examples(shared))
    names = (
        f"`{value.name}`" if value.name else f"the result of {value.outer_site}" for value in shared
    )
    uses = (user.calling_site for user in users_of(pass_, shared))
    first = min((v for v in pass_.graph if not v.weight), key=lambda value: value.serial)
    start, site = first.calling_site, pass_.backward.site
    # Name a line in the function that calls `backward()`, or in its caller.
    beside = {(one.file, one.function) for one in (site, site.caller) if one}
    clear = " Call its optimizer's `zero_grad()` just before its `backward()`."
    return {
        "shared": listing(names),
        "use": listing(map(str, uses)) or pass_.backward.site,
        "behind": weights_behind(*shared),
        "start": start if (start.file, start.function) in beside else start.caller or start,
        "clear": clear if pass_.backward.met_old_gradients else "",
    }


def users_of(pass_: Pass, shared: list[Value]) -> Iterator[Value]:
    older = set(graph_of(*shared))
    children = (child for value in shared for child in pass_.children[value])
    return (child for child in children if child in pass_.in_graph and child not in older)
