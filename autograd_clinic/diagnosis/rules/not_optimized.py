"""not-optimized: the weights that learn are not the ones that an optimizer holds."""

from collections.abc import Iterator

from ..facts.graph import Backward, Optimizer, Weight
from ..facts.operations import Op
from ..facts.sites import Site
from . import words
from .expressions import calling_site, reached_through, weights_behind
from .findings import Advice, Detection, Problem
from .kinds import NO_GRADIENT_KINDS, Rank
from .no_backward import steps_in_vain
from .reuse import is_copy_of_weight, old_inputs
from .roles import Pass, RecordedRun

# fmt: off
ADD_TO_THE_OPTIMIZER = Advice(
    "12_optimizer_wrong_tensor",
    "Give them to `{optimizer}` too. If they are a worker's copy, load the trained weights into "
    "them after each step. If they are meant to stay fixed, call `requires_grad_(False)` on them.",
)
REGISTER_THE_LAYERS = Advice(
    "21_two_devices",
    "`{owner}.parameters()` leaves them out. Keep them in an `nn.ModuleList`.",
)
BUILD_THE_OPTIMIZER_LAST = Advice(
    "12_optimizer_wrong_tensor",
    "`{optimizer}` holds {idle} instead. Build it after every layer is in place, from the network "
    "that the loss runs.",
)
CALL_STEP = Advice(
    "12_optimizer_wrong_tensor", "Call the optimizer's `step()` after this backward pass."
)
STALE_COPY = Problem(
    kind="not-optimized", level="fault", title="COPY THAT NEVER CHANGES",
    message="{site} {makes} {tensor}, a one-time copy of a weight. The optimizer moves the "
    "original, and the loss goes on reading the copy, which never changes.",
    advice=Advice("12_optimizer_wrong_tensor", "Create the tensor on its final device and type, "
    "then build its optimizer."),
    rank=Rank.MISSING_GRADIENT, style="copy",
)
IN_NO_OPTIMIZER = Problem(
    kind="not-optimized", level="suspicion", title="IN NO OPTIMIZER",
    message="{site} {builds} `{optimizer}` without {weights}. The backward pass at {backward} "
    "gives them a gradient, but no optimizer holds them, so they never change.",
    rank=Rank.BOOKKEEPING,
)
RUNS_THE_COPY = Problem(
    kind="not-optimized", level="suspicion", title="RUNS THE COPY",
    message="{site} builds the loss with {copy}, which are copies that no optimizer holds. "
    "`{optimizer}` holds {original}, which get no gradient, so nothing learns.",
    advice=Advice("12_optimizer_wrong_tensor", "Build the loss with {original} here, not the "
    "copy."),
    rank=Rank.MISSING_GRADIENT,
)
NEVER_STEPPED = Problem(
    kind="not-optimized", level="suspicion", title="NO STEP FOLLOWS",
    message="{site} gives {weights} a gradient again and again, but their optimizer never steps.",
    advice=CALL_STEP, rank=Rank.BOOKKEEPING,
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
            weights = weights_behind(value)
            if is_copy_of_weight(value) and any(weight.applied for weight in weights):
                yield STALE_COPY.at(
                    value.site,
                    pass_.backward,
                    value,
                    weights=weights,
                    makes="reads" if value.is_a(Op.UNSEEN) else "makes",
                    tensor=words.name_value(value, "a tensor"),
                )


def loss_runs_the_copy(run: RecordedRun) -> Iterator[Detection]:
    """Find a loss built with a target network, while the optimizer holds the original."""
    for pass_ in run.training_passes:
        copies = frozenset(
            w
            for w in run.orphans(pass_)
            if w in run.copies and run.copies[w] <= run.without_gradient
        )
        optimizer = pass_.backward.next_optimizer
        users = (v for v in pass_.graph if any(parent.weight in copies for parent in v.parents))
        if copies and optimizer and (value := next(users, None)):
            originals = frozenset().union(*(run.copies[weight] for weight in copies))
            yield RUNS_THE_COPY.at(
                calling_site(value),
                pass_.backward,
                value,
                weights=originals,
                optimizer=optimizer.name,
                copy=words.name_weights(copies),
                original=words.name_weights(originals),
            )


def outside_every_optimizer(run: RecordedRun) -> Iterator[Detection]:
    """Find weights that get a gradient, and that no optimizer holds."""
    idle = [o for o in run.recording.optimizers if any(weight.is_idle for weight in o.weights)]
    found = [
        (pass_, orphans)
        for pass_ in run.training_passes
        if (orphans := frozenset(w for w in run.orphans(pass_) if not w.written_by_hand))
    ]
    named: set[Weight] = set()
    for pass_, orphans in sorted(
        found, key=lambda pair: len(reached_through(pair[0].graph, pair[1]))
    ):
        backward, orphans = pass_.backward, orphans - named
        optimizer = backward.next_optimizer
        if not orphans or optimizer is None or run.recording.steps_in_threads:
            continue
        named |= orphans
        if idle and optimizer not in idle and not backward.applied:
            optimizer = idle[0]
        unused = [w for w in optimizer.weights if w.trainable and not w.gradients]
        fix = BUILD_THE_OPTIMIZER_LAST if unused else ADD_TO_THE_OPTIMIZER
        owner = _hiding(pass_, orphans)
        yield IN_NO_OPTIMIZER.at(
            _where(optimizer, backward),
            backward,
            advice=REGISTER_THE_LAYERS if owner else fix,
            weights=orphans,
            owner=owner,
            idle=words.name_weights(unused) if any(w.name for w in unused) else "other weights",
            builds=_verb(optimizer),
            optimizer=optimizer.name,
            backward=backward.site,
        )


def _hiding(pass_: Pass, orphans: frozenset[Weight]) -> str:
    """Return the name of a network that runs these weights, but lacks them in `parameters()`."""
    for value in pass_.examples:
        for weight in orphans.intersection(parent.weight for parent in value.parents):
            if (
                value.call
                and weight.is_parameter
                and weight not in (owner := value.call.outermost.network).weights
            ):
                return owner.name
    return ""


def never_stepped(run: RecordedRun) -> Iterator[Detection]:
    """Find gradients that are computed and cleared again and again, with no step."""
    for optimizer in run.recording.optimizers:
        wasted = frozenset(
            w
            for w in optimizer.weights
            if w.clearings >= 2 and not w.applied and not w.written_by_hand
        )
        passes = [
            pass_.backward for pass_ in run.training_passes if pass_.backward.reached & wasted
        ]
        has_stepped = optimizer.steps or run.recording.steps_in_threads
        if passes and not has_stepped and not _excused_as_gradients_for_others(passes):
            yield NEVER_STEPPED.at(passes[0].site, passes[0], weights=wasted)


def never_used(run: RecordedRun) -> Iterator[Detection]:
    """Find weights that an optimizer holds, and that no loss gives a gradient."""
    blamed = {found.site for found in outside_every_optimizer(run)}  # for the same mistake
    for optimizer in run.recording.optimizers:
        without_gradient = run.without_gradient.intersection(optimizer.weights)
        idle = frozenset(w for w in without_gradient if not _excused_as_a_target_network(run, w))
        if (
            not idle
            or optimizer.steps < 2
            or not run.training_passes
            or steps_in_vain(run, optimizer)
        ):
            continue
        backward = run.training_passes[0].backward
        why = "nothing uses them"
        if any(weight.read for weight in idle):
            why = "no loss that it steps on gives them a gradient"
        if _where(optimizer, backward) not in blamed:
            yield NEVER_USED.at(
                _where(optimizer, backward),
                backward,
                weights=idle,
                builds=_verb(optimizer),
                optimizer=optimizer.name,
                why=why,
            )


def _excused_as_gradients_for_others(passes: list[Backward]) -> bool:
    """True if the pass was for another network's sake, or a gradient scaler skipped the step."""
    return any(backward.applied or backward.non_finite_gradient for backward in passes)


def _excused_as_a_target_network(run: RecordedRun, weight: Weight) -> bool:
    """A target network may be in its online network's optimizer, harmlessly."""
    return weight in run.target_weights


def _where(optimizer: Optimizer, backward: Backward) -> Site:
    return optimizer.built_at or optimizer.stepped_at or backward.site


def _verb(optimizer: Optimizer) -> str:
    return "builds" if optimizer.built_at else "steps"
