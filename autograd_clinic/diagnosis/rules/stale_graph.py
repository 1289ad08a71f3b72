"""stale-graph: a graph lives on after the update that it belonged to."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Value
from autograd_clinic.diagnosis.facts.operations import REARRANGING, Op
from autograd_clinic.diagnosis.facts.recording import Pinned
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.facts.walks import graph_of
from autograd_clinic.diagnosis.rules import advice, kinds, reuse, words
from autograd_clinic.diagnosis.rules.expressions import outer_site, trained_by
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.roles import Run

GROWING_UPDATES = 3


def reused_graph(run: Run) -> Iterator[Observation]:
    for seen in run.passes:
        backward = seen.backward
        for old in () if reuse.steps_too_often(seen) else reuse.old_inputs(backward):
            if backward.error is None and (reuse.is_copy_of_weight(old) or _excused_as_a_view(old)):
                continue  # a copy is not-optimized
            first, value, shared = old.first_pass, _before_storage(old), [old]
            was_freed = backward.found_freed and first is not None and first is not backward
            is_anothers = was_freed and not reuse.outlived_its_update(old, backward)
            if is_anothers:
                shared = reuse.shared_with_another_loss(seen)
                fix = reuse.for_another_loss(seen, shared)
            else:
                fix = reuse.for_the_same_loss(run, seen, old, value)
            yield observe(
                kinds.FREED_GRAPH if was_freed else kinds.OUTDATED_GRAPH,
                fix,
                _own_site(value, run),
                during=backward,
                at=value,
                weights=trained_by(old),
                write=next((write for _, write in backward.overwritten), None),
                tensor=words.name_value(value, "a tensor"),
                earlier=first and first.site,
                backward=backward.site,
                **reuse.details(seen, shared),
            )
            if is_anothers:
                break  # the advice covers all that the two losses share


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


def _before_storage(value: Value) -> Value:
    """Stacking and reshaping only carry a graph about. The line that matters built it."""
    while value.is_a(*REARRANGING) and not value.output_of:
        made = [parent for parent in value.gradient_parents if parent.weight is None]
        joins_several_lines = not value.op.fills and len({outer_site(v) for v in made}) > 1
        if not made or joins_several_lines:
            break
        value = made[-1]
    return value


def _own_site(value: Value, run: Run) -> Site:
    """If acting and learning run the network through one function, the line that called it."""
    site = outer_site(value)
    is_shared = any(other.place == site.place and other is not site for other in run.sites)
    return site.caller if is_shared and site.caller else site
