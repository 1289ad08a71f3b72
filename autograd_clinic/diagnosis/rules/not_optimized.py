"""not-optimized: the weights that learn are not the ones that an optimizer holds."""

from collections.abc import Iterator

from ..facts.graph import Backward, Optimizer, Weight
from ..facts.operations import Op
from . import lines
from .expressions import reached_through, weights_behind
from .findings import Advice, Detection, Problem
from .kinds import NO_GRADIENT_KINDS, Rank
from .no_backward import MIN_IDLE_UPDATES, steps_in_vain
from .reuse import is_copy_of_weight, old_inputs
from .roles import Pass, RecordedRun

# fmt: off
ADD_TO_THE_OPTIMIZER = Advice("12_optimizer_wrong_tensor", "Give them to `{optimizer}` too. If "
    "they are a worker's copy, load the trained weights into them after each step. If they are "
    "meant to stay fixed, call `requires_grad_(False)` on them.")
REGISTER_THE_LAYERS = Advice("21_two_devices", "`{owner}.parameters()` leaves them out. Keep them "
    "in an `nn.ModuleList`.")
BUILD_THE_OPTIMIZER_LAST = Advice("12_optimizer_wrong_tensor", "`{optimizer}` holds {idle} "
    "instead. Build it after every layer is in place, from the network that the loss runs.")
STALE_COPY = Problem(
    kind="not-optimized", level="fault", title="COPY THAT NEVER CHANGES",
    message="{site} {makes} {value:a tensor}, a one-time copy of a weight. The optimizer moves the "
    "original, and the loss goes on reading the copy, which never changes.",
    advice=Advice("12_optimizer_wrong_tensor", "Create the tensor on its final device and type, "
    "then build its optimizer."), rank=Rank.MISSING_GRADIENT, style="copy",
)
IN_NO_OPTIMIZER = Problem(
    kind="not-optimized", level="suspicion", title="IN NO OPTIMIZER",
    message="{site} {builds} `{optimizer}` without {weights}. The backward pass at {backward} "
    "gives them a gradient, but no optimizer holds them, so they never change.",
    rank=Rank.BOOKKEEPING,
)
RUNS_THE_COPY = Problem(
    kind="not-optimized", level="suspicion", title="RUNS THE COPY",
    message="{site} builds the loss with {copies}, which are copies that no optimizer holds. "
    "`{backward.next_optimizer}` holds {weights}, which get no gradient, so nothing learns.",
    advice=Advice("12_optimizer_wrong_tensor", "Build the loss with {weights} here, not the "
    "copy."), rank=Rank.MISSING_GRADIENT,
)
NEVER_STEPPED = Problem(
    kind="not-optimized", level="suspicion", title="NO STEP FOLLOWS",
    message="The backward pass at {backward} gives {weights} a gradient again and again, but "
    "{why}.",
    advice=Advice("12_optimizer_wrong_tensor", "Call the optimizer's `step()`, with its "
    "parentheses, after this backward pass."), rank=Rank.MISSING_GRADIENT,
)
NEVER_USED = Problem(
    kind="not-optimized", level="suspicion", title="HOLDS UNUSED WEIGHTS",
    message="{site} {builds} `{optimizer}` with {weights}, but {why}, so they never change.",
    advice=Advice("12_optimizer_wrong_tensor", "If they should learn, use them in the loss that "
    "`{optimizer}` steps on. If not, remove them."),
    rank=Rank.SYMPTOM, follows_from=NO_GRADIENT_KINDS,
)
# fmt: on


def stale_copy(run: RecordedRun) -> Iterator[Detection]:
    """Find a loss that reads a one-time copy of a weight, as `.to(device)` can make."""
    for pass_ in run.training_passes:
        for value in old_inputs(pass_.backward) if pass_.backward.error is None else ():
            weights, makes = weights_behind(value), "reads" if value.is_a(Op.UNSEEN) else "makes"
            if is_copy_of_weight(value) and any(weight.applied for weight in weights):
                yield STALE_COPY.at(value, pass_.backward, weights=weights, makes=makes)


def loss_runs_the_copy(run: RecordedRun) -> Iterator[Detection]:
    """Find a loss built with a target network, while the optimizer holds the original."""
    for pass_ in run.training_passes:
        backward, copies = pass_.backward, run.orphans(pass_).intersection(run.copies)
        copies = frozenset(w for w in copies if run.copies[w] <= run.without_gradient)
        users = (v for v in pass_.graph if any(parent.weight in copies for parent in v.parents))
        if copies and backward.next_optimizer and (value := next(users, None)):
            weights = {original for weight in copies for original in run.copies[weight]}
            yield RUNS_THE_COPY.at(
                value.calling_site, backward, value, weights=weights, copies=copies
            )


def held_by_the_wrong_optimizer(run: RecordedRun) -> Iterator[Detection]:
    """Find weights with a gradient and no optimizer, and then weights with only an optimizer."""
    blamed: set[Optimizer] = set()
    for optimizer, detection in _in_no_optimizer(run):
        blamed.add(optimizer)
        yield detection
    for optimizer in run.recording.optimizers if run.training_passes else ():
        if optimizer not in blamed:
            yield from _never_used(run, optimizer)


def _in_no_optimizer(run: RecordedRun) -> Iterator[tuple[Optimizer, Detection]]:
    recording, named = run.recording, set[Weight]()
    idle = [o for o in recording.optimizers if any(weight.is_idle for weight in o.weights)]
    found = [(p, {w for w in run.orphans(p) if not w.written_by_hand}) for p in run.training_passes]
    found = [(pass_, orphans) for pass_, orphans in found if orphans]
    for pass_, orphans in sorted(found, key=lambda f: len(reached_through(f[0].graph, f[1]))):
        backward, optimizer = pass_.backward, pass_.backward.next_optimizer
        if orphans <= named or optimizer is None or recording.steps_in_threads:
            continue
        orphans, named = orphans - named, named | orphans
        if idle and optimizer not in idle and not backward.applied:
            optimizer = idle[0]
        unused = {w for w in optimizer.weights if w.trainable and not w.gradients}
        advice = BUILD_THE_OPTIMIZER_LAST if unused else ADD_TO_THE_OPTIMIZER
        advice = REGISTER_THE_LAYERS if (owner := _hiding(pass_, orphans)) else advice
        instead = unused if any(weight.name for weight in unused) else "other weights"
        details = {"advice": advice, "weights": orphans, "owner": owner, "idle": instead}
        yield optimizer, _at_optimizer(IN_NO_OPTIMIZER, run, optimizer, backward, **details)


def _never_used(run: RecordedRun, optimizer: Optimizer) -> Iterator[Detection]:
    unused = run.without_gradient.intersection(optimizer.weights)
    unused = {weight for weight in unused if not _excused_as_a_target_network(run, weight)}
    if unused and optimizer.steps >= 2 and not steps_in_vain(run, optimizer):
        is_read, backward = any(w.read for w in unused), run.training_passes[0].backward
        why = "no loss that it steps on gives them a gradient" if is_read else "nothing uses them"
        yield _at_optimizer(NEVER_USED, run, optimizer, backward, weights=unused, why=why)


def _at_optimizer(
    problem: Problem, run: RecordedRun, optimizer: Optimizer, backward: Backward, **details: object
) -> Detection:
    """Blame the line that builds the optimizer, or else the line that steps it."""
    named = (lines.optimizer(source, optimizer.name) for source in (run.source, run.set_up))
    built_at = optimizer.built_at or next(filter(None, named), None)
    site = built_at or optimizer.stepped_at or backward.site
    builds = "builds" if built_at else "steps"
    return problem.at(site, backward, optimizer=optimizer, builds=builds, **details)


def _hiding(pass_: Pass, orphans: set[Weight]) -> str:
    """Return the name of a network that runs these weights, but lacks them in `parameters()`."""
    for value in pass_.examples:
        for weight in orphans.intersection(parent.weight for parent in value.parents):
            owner = value.call.outermost.network if value.call else None
            if owner and weight.is_parameter and weight not in owner.weights:
                return owner.name
    return ""


def never_stepped(run: RecordedRun) -> Iterator[Detection]:
    """Find gradients that are computed and cleared again and again, with no step."""
    recording = run.recording
    if recording.steps_in_threads:
        return
    for optimizer in (optimizer for optimizer in recording.optimizers if not optimizer.steps):
        idle = (w for w in optimizer.weights if not (w.applied or w.written_by_hand))
        wasted = {weight for weight in idle if weight.clearings >= 2}
        passes = [p.backward for p in run.training_passes if p.backward.reached & wasted]
        if passes and not _excused_as_gradients_for_others(run, passes, wasted):
            site = run.source.only(r"^[\w.]+\.step$") or passes[0].site
            why = "their optimizer never steps"
            yield NEVER_STEPPED.at(site, passes[0], weights=wasted, why=why)
    for backward in recording.passes:
        count = recording.wasted_passes[backward.key]
        if backward.applied and count >= MIN_IDLE_UPDATES:
            why = f"no step used the last {count}, so learning has stopped"
            yield NEVER_STEPPED.at(backward.site, backward, weights=backward.applied, why=why)


def _excused_as_gradients_for_others(
    run: RecordedRun, passes: list[Backward], weights: set[Weight]
) -> bool:
    """True if the pass was for another network's sake, or a gradient scaler skipped the step."""
    for_others = any(b.applied for b in passes) and weights.isdisjoint(run.prediction_weights)
    return for_others or any(backward.non_finite_gradient for backward in passes)


def _excused_as_a_target_network(run: RecordedRun, weight: Weight) -> bool:
    """A target network may be in its online network's optimizer, harmlessly."""
    return weight in run.target_weights
