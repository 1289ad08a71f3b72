"""How a backward pass uses an older part of its graph, and so what mends it."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Backward, Value
from autograd_clinic.diagnosis.facts.operations import Op
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.facts.walks import graph_of, walk, weights_in
from autograd_clinic.diagnosis.rules import advice, words
from autograd_clinic.diagnosis.rules.advice import Advice
from autograd_clinic.diagnosis.rules.expressions import (
    calling_site,
    examples,
    outer_site,
    trained_by,
)
from autograd_clinic.diagnosis.rules.roles import Pass, Run


def outlived_its_update(value: Value, backward: Backward) -> bool:
    """Whether the value predates the previous run of this very backward pass."""
    return value.passes_before <= backward.previous_index


def is_copy_of_weight(value: Value) -> bool:
    return all(v.weight or v.is_a(Op.COPY, Op.UNSEEN) for v in graph_of(value))


def old_inputs(backward: Backward) -> list[Value]:
    """Where the new part of the pass's graph joins an old one, newest first."""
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


def steps_too_often(seen: Pass) -> bool:
    """A policy's losses were all built before the last step, and each gets a step of its own."""
    backward = seen.backward
    if not (backward.overwritten and seen.policy_gradients) or seen.ratios:
        return False
    runs_a_network = (v for v in seen.graph if any(parent.weight for parent in v.parents))
    return all(
        outlived_its_update(v, backward) and v.first_pass is backward for v in runs_a_network
    )


def for_the_same_loss(run: Run, seen: Pass, old: Value, made: Value) -> Advice:
    """`old` is from before this loss's previous pass, and `made` is what it stores."""
    behind = trained_by(old)
    has_no_learner = run.recording.step_count and not any(w.optimizers or w.applied for w in behind)
    if _is_a_carried_state(seen, old):
        return advice.DETACH_WHAT_IS_STORED
    if has_no_learner or old not in seen.meant_to_train:
        if any(old in other.meant_to_train for other in run.passes if other is not seen):
            return advice.DETACH_WHAT_IS_SHARED
        is_stored = _is_stored(seen, made)
        return advice.DETACH_WHAT_IS_STORED if is_stored else advice.DETACH_BEFORE_THE_LOOP
    learners = {optimizer for weight in behind for optimizer in weight.optimizers}
    is_picked_from = all(child.is_a(Op.SLICE) for child in _users(seen, [old]))
    if old.is_a(Op.JOIN) and is_picked_from and len(learners) > 1:
        return advice.KEEP_RESULTS_APART
    if _takes_in_the_last_update(run, seen, made):
        return advice.EMPTY_THE_LIST
    is_stored = _is_stored(seen, made)
    return advice.RECOMPUTE_WHAT_IS_STORED if is_stored else advice.RECOMPUTE_IN_THE_LOOP


def shared_with_another_loss(seen: Pass) -> list[Value]:
    def is_shared(value: Value) -> bool:
        return value.weight is None and value.first_pass is not seen.backward

    reached = walk(seen.backward.losses, lambda v: () if is_shared(v) else v.gradient_parents)
    return list(filter(is_shared, reached))


def needs_only_as_constants(seen: Pass, shared: list[Value]) -> bool:
    """Whether detaching what this loss shares costs no weight a gradient that it needs."""
    if seen.meant_to_train.isdisjoint(shared):
        return True
    stops = set(shared)
    own = weights_in(walk(seen.backward.losses, lambda v: () if v in stops else v.gradient_parents))
    own_learners = {optimizer for weight in own for optimizer in weight.optimizers}
    behind = trained_by(*shared)
    have_had_their_step = all(w.applied or not w.optimizers for w in behind) and all(
        value.first_pass and value.first_pass.applied for value in shared
    )
    is_separate = all(own_learners.isdisjoint(weight.optimizers) for weight in behind)
    return bool(own_learners) and is_separate and have_had_their_step


def for_another_loss(seen: Pass, shared: list[Value]) -> Advice:
    """An earlier pass of another loss has freed `shared`."""
    if needs_only_as_constants(seen, shared):
        return advice.DETACH_WHAT_IS_SHARED
    earlier = {value.first_pass for value in shared if value.first_pass}
    # Without a step or a clearing between them, the two passes would have added up anyway.
    if len(earlier) == 1 and not any(other.applied or other.was_erased for other in earlier):
        return advice.ADD_THE_LOSSES
    return advice.RECOMPUTE_FOR_THIS_LOSS


def details(seen: Pass, shared: list[Value]) -> dict[str, object]:
    """The fields of the advice."""
    shared = list(examples(shared))
    names = (words.name_value(value, f"the result of {outer_site(value)}") for value in shared)
    uses = (calling_site(user) for user in _users(seen, shared))
    first = min((v for v in seen.graph if not v.weight), key=lambda value: value.serial)
    start = calling_site(first)
    clear = " Call its optimizer's `zero_grad()` just before its `backward()`."
    return {
        "shared": words.listing(names),
        "use": words.listing(map(str, uses)) or seen.backward.site,
        "behind": words.name_weights(trained_by(*shared)),
        "start": start if _stands_beside(start, seen.backward.site) else start.caller or start,
        "clear": clear * seen.backward.met_old_gradients,
    }


def _stands_beside(site: Site, backward: Site) -> bool:
    """Whether it is in the function that goes backward, or that calls a helper to do so."""
    here = site.file, site.function
    return any(
        other and (other.file, other.function) == here for other in (backward, backward.caller)
    )


def _users(seen: Pass, shared: list[Value]) -> Iterator[Value]:
    older = set(graph_of(*shared))
    children = (child for value in shared for child in seen.children[value])
    return (child for child in children if child in seen.in_graph and child not in older)


def _is_a_carried_state(seen: Pass, old: Value) -> bool:
    """The network that made it runs on it again, so its weights learn without the old graph."""
    later = seen.attached_uses(_users(seen, [old]))
    fresh = [value for value in later if not outlived_its_update(value, seen.backward)]
    return not trained_by(old).isdisjoint(weights_in(p for v in fresh for p in v.parents))


def _made_alike(seen: Pass, made: Value) -> set[Value]:
    return {value for value in seen.graph if value.site is made.site and value.op is made.op}


def _is_stored(seen: Pass, made: Value) -> bool:
    """Whether its line runs again and again, as acting does, rather than once above a loop."""
    runs_again = any(value.first_pass is seen.backward for value in _made_alike(seen, made))
    return runs_again and not seen.ratios


def _takes_in_the_last_update(run: Run, seen: Pass, made: Value) -> bool:
    earlier = next(
        (p for p in run.passes if p.backward.index == seen.backward.previous_index), None
    )
    before = _made_alike(earlier, made) if earlier else set()
    added = _made_alike(seen, made) - before
    is_new = any(not outlived_its_update(value, seen.backward) for value in added)
    return bool(before) and before <= seen.in_graph and is_new
