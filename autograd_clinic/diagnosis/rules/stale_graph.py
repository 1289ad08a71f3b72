"""stale-graph: a graph lives on after the update that it belonged to."""

from collections.abc import Iterator

from ..facts.graph import Value
from ..facts.operations import REARRANGING, Op
from ..facts.recording import LiveGraphs
from ..facts.sites import Site
from ..facts.walks import graph_of, weights_in
from . import lines, reuse
from .expressions import weights_behind
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .reuse import DETACH_WHAT_IS_SHARED
from .roles import Pass, RecordedRun

# fmt: off
DETACH_WHAT_IS_STORED = Advice("04_lstm_state_in_replay", "Detach it where it is stored, or "
    "carried over to the next update. `retain_graph=True` does not mend this.")
DETACH_BEFORE_THE_LOOP = Advice("09_ppo_freed_graph", "The loss needs it only as a constant, so "
    "detach it here. `retain_graph=True` does not mend this.")
RECOMPUTE_IN_THE_LOOP = Advice("09_ppo_freed_graph", "Compute it again for each backward pass, "
    "inside the loop. Do not detach it: the loss trains {behind} through it.")
RECOMPUTE_WHAT_IS_STORED = Advice("04_lstm_state_in_replay", "Keep the input instead of the "
    "result, and run the network on it in the update that uses it. Do not detach it: the loss "
    "trains {behind} through it.")
RECOMPUTE_FOR_THIS_LOSS = Advice("05_ppo_shared_encoder", "Give this loss a forward pass of its "
    "own: compute {shared} again, just before {use}.{clear}")
ADD_THE_LOSSES = Advice("05_ppo_shared_encoder", "Add the two losses, and call `backward()` once "
    "on the sum, before any step.")
EMPTY_THE_LIST = Advice("04_lstm_state_in_replay", "This loss takes in the last update's results "
    "again. Empty the list, or reset the sum, after each update. For a replay, store the inputs "
    "instead, and run the network on each batch.")
KEEP_RESULTS_APART = Advice("05_ppo_shared_encoder", "One tensor ties the graphs of several "
    "networks together. Give each network's results a tensor or a list of their own.")
FREED_GRAPH = Problem(
    kind="stale-graph", level="fault", title="STALE GRAPH",
    message="{made} makes {value:a tensor} with its graph attached. An earlier backward pass at "
    "{earlier} freed that graph, and the one at {backward} needs it again.",
    rank=Rank.STOPS_BACKWARD, style="stale", follows_from=("missing-stop-gradient",),
)
OUTDATED_GRAPH = Problem(
    kind="stale-graph", level="fault", title="STALE GRAPH",
    message="{made} makes {value:a tensor} with its graph attached. A later update goes back "
    "through that graph at {backward}, though the weights have changed since.",
    rank=Rank.STOPS_BACKWARD, style="stale",
)
GROWING_GRAPH = Problem(
    kind="stale-graph", level="suspicion", title="KEPT WITH ITS GRAPH",
    message="{site} makes tensors that are kept with their graphs. They now hold on to the graphs "
    "of {updates} updates, and memory grows with each one.",
    advice=Advice("04_lstm_state_in_replay", "Where it is stored or added up, and only there, use "
    "`.detach()` or `.item()`."),
    rank=Rank.SYMPTOM, follows_from=("stale-graph",),
)
# fmt: on


GROWING_UPDATES = 3


def reused_graph(run: RecordedRun) -> Iterator[Detection]:
    """Find a backward pass that goes into a graph from an earlier pass or update."""
    for pass_ in run.passes:
        backward = pass_.backward
        for old in () if reuse.steps_too_often(pass_) else reuse.old_inputs(backward):
            if backward.error is None and (reuse.is_copy_of_weight(old) or _excused_as_a_view(old)):
                continue  # a copy is not-optimized
            first, value, shared = old.first_pass, _before_storage(old), [old]
            was_freed = backward.found_freed and first is not None and first is not backward
            is_anothers = was_freed and not reuse.outlived_its_update(old, backward)
            if is_anothers:
                shared = reuse.shared_with_another_loss(pass_)
                fix = _advice_for_another_loss(pass_, shared)
            else:
                fix = _advice_for_the_same_loss(run, pass_, old, value)
            write = next((write for _, write in backward.overwritten), None)
            details = reuse.details(pass_, shared) | {"write": write, "earlier": first}
            details["made"] = site = _own_site(value, run)
            problem = FREED_GRAPH if was_freed else OUTDATED_GRAPH
            append = lines.never_emptied(run.source) if fix is EMPTY_THE_LIST else None
            site = append if append and "." not in append.function else site  # not a buffer's own
            details["weights"] = weights_behind(old)
            yield problem.at(site, backward, value, advice=fix, **details)
            if is_anothers:
                break  # the advice covers all that the two losses share


def growing_graph(run: RecordedRun) -> Iterator[Detection]:
    """Find a line whose tensors are all kept with their graphs, so that memory grows."""
    live_graph_counts, growing = run.recording.live_graph_counts, []
    for line, last in live_graph_counts[-1].items() if live_graph_counts else ():
        history = [counts[line] for counts in live_graph_counts if line in counts]
        grows = last.updates >= GROWING_UPDATES and last.updates > history[0].updates
        if grows and not _excused_as_a_window(history):
            growing.append(history)
    # Lines further on in the same graph are consequences, so name only the first.
    for history in sorted(growing, key=lambda h: h[-1].newest.serial)[:1]:
        value = next((p.newest for p in reversed(history) if p.newest.kept), history[-1].newest)
        site, updates = _own_site(value, run), history[-1].updates
        yield GROWING_GRAPH.at(site, None, value, weights=weights_behind(value), updates=updates)


def _excused_as_a_window(history: list[LiveGraphs]) -> bool:
    """True if the tensors are in a log that is emptied now and then, so memory stays flat."""
    return history[-1].oldest_update > history[0].oldest_update


def _excused_as_a_view(value: Value) -> bool:
    """A view of a weight shares its memory, and so follows every step."""
    return all(v.weight or v.is_a(Op.VIEW, Op.SLICE) for v in graph_of(value))


def _before_storage(value: Value) -> Value:
    """Go back through stacking and reshaping, to the value that built the graph."""
    while value.is_a(*REARRANGING) and not value.output_of:
        made = [parent for parent in value.gradient_parents if parent.weight is None]
        joins_several_lines = not value.op.fills and len({v.outer_site for v in made}) > 1
        if not made or joins_several_lines:
            break
        value = made[-1]
    return value


def _own_site(value: Value, run: RecordedRun) -> Site:
    """Return the value's line, or its caller if acting and learning share that function."""
    site = value.outer_site
    is_shared = any(other.place == site.place and other is not site for other in run.sites)
    return site.caller if is_shared and site.caller else site


def _advice_for_the_same_loss(run: RecordedRun, pass_: Pass, old: Value, made: Value) -> Advice:
    """Choose the advice when this loss reuses `old` from its own last pass."""
    behind = weights_behind(old)
    has_no_learner = run.recording.step_count and not any(w.optimizers or w.applied for w in behind)
    if _is_a_carried_state(pass_, old):
        return DETACH_WHAT_IS_STORED
    if has_no_learner or old not in pass_.meant_to_train:
        if any(old in other.meant_to_train for other in run.passes if other is not pass_):
            return DETACH_WHAT_IS_SHARED
        return DETACH_WHAT_IS_STORED if _is_stored(pass_, made) else DETACH_BEFORE_THE_LOOP
    learners = {optimizer for weight in behind for optimizer in weight.optimizers}
    is_picked_from = all(child.is_a(Op.SLICE) for child in reuse.users_of(pass_, [old]))
    if old.is_a(Op.JOIN) and is_picked_from and len(learners) > 1:
        return KEEP_RESULTS_APART
    if _takes_in_the_last_update(run, pass_, made):
        return EMPTY_THE_LIST
    return RECOMPUTE_WHAT_IS_STORED if _is_stored(pass_, made) else RECOMPUTE_IN_THE_LOOP


def _advice_for_another_loss(pass_: Pass, shared: list[Value]) -> Advice:
    """Choose the advice when another loss's pass has freed `shared`."""
    if reuse.needs_only_as_constants(pass_, shared):
        return DETACH_WHAT_IS_SHARED
    earlier = {value.first_pass for value in shared if value.first_pass}
    # Without a step or a clearing between them, the two passes would have added up anyway.
    if len(earlier) == 1 and not any(other.applied or other.was_erased for other in earlier):
        return ADD_THE_LOSSES
    return RECOMPUTE_FOR_THIS_LOSS


def _is_a_carried_state(pass_: Pass, old: Value) -> bool:
    """Return True if `old` is fed back into its own network, as an RNN's state is."""
    later = pass_.attached_uses(reuse.users_of(pass_, [old]))
    fresh = [value for value in later if not reuse.outlived_its_update(value, pass_.backward)]
    return not weights_behind(old).isdisjoint(weights_in(p for v in fresh for p in v.parents))


def _made_alike(pass_: Pass, made: Value) -> set[Value]:
    return {value for value in pass_.graph if value.site is made.site and value.op is made.op}


def _is_stored(pass_: Pass, made: Value) -> bool:
    """Return True if the line runs again and again, as acting does, and not once per update."""
    runs_again = any(value.first_pass is pass_.backward for value in _made_alike(pass_, made))
    return runs_again and not pass_.ratios


def _takes_in_the_last_update(run: RecordedRun, pass_: Pass, made: Value) -> bool:
    earlier = run.by_index.get(pass_.backward.previous_index)
    before = _made_alike(earlier, made) if earlier else set()
    added = _made_alike(pass_, made) - before
    is_new = any(not reuse.outlived_its_update(value, pass_.backward) for value in added)
    return bool(before) and before <= pass_.in_graph and is_new
