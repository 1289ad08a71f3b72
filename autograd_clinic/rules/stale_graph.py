"""stale-graph: a graph lives on after the update that it belonged to."""

from collections.abc import Iterator

from autograd_clinic.facts.operations import REARRANGING, Op
from autograd_clinic.facts.recording import Backward, Pinned, Value
from autograd_clinic.facts.sites import Site
from autograd_clinic.facts.walks import graph_of, walk
from autograd_clinic.rules import advice, kinds, words
from autograd_clinic.rules.expressions import examples, outer_site, trained_by
from autograd_clinic.rules.findings import Observation, observe
from autograd_clinic.rules.roles import Pass, Run

GROWING_UPDATES = 3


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


def reused_graph(run: Run) -> Iterator[Observation]:
    for seen in run.passes:
        backward = seen.backward
        for old in old_inputs(backward):
            if backward.error is None and (is_copy_of_weight(old) or _excused_as_a_view(old)):
                continue  # a copy is not-optimized
            first, value = old.first_pass, _before_storage(old)
            was_freed = backward.found_freed and first is not None and first is not backward
            fix = advice.DETACH_BEFORE_THE_LOOP
            if was_freed and first and first.key != backward.key:
                fix = advice.ADD_THE_LOSSES
            elif _was_stored(seen, value):
                fix = advice.DETACH_WHAT_IS_STORED
            yield observe(
                kinds.FREED_GRAPH if was_freed else kinds.OUTDATED_GRAPH,
                fix,
                _own_site(value, run),
                during=backward,
                at=value,
                weights=trained_by(*backward.losses),
                write=next((write for _, write in backward.overwritten), None),
                tensor=words.name_value(value, "a tensor"),
                earlier=first and first.site,
                backward=backward.site,
            )


def growing_graph(run: Run) -> Iterator[Observation]:
    """Tensors from one line pin the graphs of ever more updates, and none is ever let go."""
    censuses, growing = run.recording.censuses, []
    for line, last in censuses[-1].items() if censuses else ():
        history = [census[line] for census in censuses if line in census]
        grows = last.updates >= GROWING_UPDATES and last.updates > history[0].updates
        if grows and not _excused_as_a_window(history):
            growing.append(history)
    # Lines further on in the same graph are consequences, so name only the first.
    for history in sorted(growing, key=lambda h: h[-1].newest.serial)[:1]:
        value = next((p.newest for p in reversed(history) if p.newest.kept), history[-1].newest)
        yield observe(
            kinds.GROWING_GRAPH,
            advice.STORE_NUMBERS,
            _own_site(value, run),
            at=value,
            weights=trained_by(value),
            updates=history[-1].updates,
        )


def _excused_as_a_window(history: list[Pinned]) -> bool:
    """A log that is emptied now and then lets its oldest graphs go."""
    return history[-1].oldest_update > history[0].oldest_update


def _excused_as_a_view(value: Value) -> bool:
    """A view of a weight shares its memory, and so follows every step."""
    return all(v.weight or v.is_a(Op.VIEW, Op.SLICE) for v in graph_of(value))


def _was_stored(seen: Pass, value: Value) -> bool:
    """Whether its line runs again and again, as acting does, rather than once above a loop."""
    if any(v.is_a(Op.RECURRENT) for v in graph_of(value)):
        return True
    runs_again = any(
        v.site is value.site and v.op is value.op and v.first_pass is seen.backward
        for v in seen.graph
    )
    return runs_again and not seen.ratios


def _before_storage(value: Value) -> Value:
    """Stacking and reshaping only carry a graph about. The line that matters built it."""
    while value.is_a(*REARRANGING) and not value.output_of:
        made = [parent for parent in value.gradient_parents if parent.weight is None]
        if not made:
            break
        value = made[-1]
    return value


def _own_site(value: Value, run: Run) -> Site:
    """If acting and learning run the network through one function, the line that called it."""
    site = outer_site(value)
    sites = {outer_site(other) for seen in run.passes for other in seen.graph}
    is_shared = any(other.place == site.place and other is not site for other in sites)
    return site.caller if is_shared and site.caller else site
