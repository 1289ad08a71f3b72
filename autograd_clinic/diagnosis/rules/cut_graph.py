"""cut-graph: the loss depends on some weights, but no gradient can get back to them."""

import heapq
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from ..facts.graph import Backward, Value, Weight
from ..facts.operations import ADDING, CUTTING, REDUCING, Op
from ..facts.walks import ancestors, graph_of, walk, weights_in
from .expressions import examples, is_learnable, operands, through, weights_behind
from .findings import Advice, Detection, Problem
from .kinds import NO_GRADIENT_KINDS, Rank
from .roles import Pass, RecordedRun, is_network_output, is_sample
from .sampling import advice_for_a_cut_sample

# fmt: off
REMOVE_DETACH = Advice("02_td_data", "Remove {spelled} here. Detach only what should act "
    "as a constant, such as a target.")
KEEP_THE_TENSOR = Advice("02_td_data", "Keep it as a tensor all the way to the loss, with no "
    "`torch.tensor(...)` around it. Join a list of tensors with `torch.stack`.")
DO_NOT_REWRAP = Advice("02_td_data", "Use the tensor itself, or `torch.stack` for a list of "
    "tensors.")
SWITCH_GRADIENTS_ON = Advice("01_a2c_no_grad", "Run the forward pass that the loss needs outside "
    "`no_grad` and `inference_mode`.")
CHECKPOINT_WITHOUT_REENTRY = Advice("17_checkpoint_cuts_lora", "Pass `use_reentrant=False` to the "
    "checkpoint.")
USE_A_DIFFERENTIABLE_LOSS = Advice("01_a2c_no_grad", "Build the loss from a differentiable "
    "quantity, such as a log-probability or a Q-value.")
LOSS_CUT_OFF = Problem(
    kind="cut-graph", level="fault", title="CUT",
    message="{site} {what}, so the loss has no path back to {weights}.",
    rank=Rank.STOPS_BACKWARD, style="cut",
)
WEIGHTS_CUT_OFF = Problem(
    kind="cut-graph", level="suspicion", title="CUT",
    message="{site} {what}, so no gradient reaches {weights}.",
    rank=Rank.MISSING_GRADIENT, style="cut", follows_from=NO_GRADIENT_KINDS,
)
TERM_CUT_OFF = Problem(
    kind="cut-graph", level="suspicion", title="CUT",
    message="{site} {what}, so the loss term built at {term} is a constant and trains nothing. The "
    "other terms still have a graph, so no error is raised.",
    rank=Rank.MISSING_GRADIENT, style="cut",
)
PREDICTION_CUT_OFF = Problem(
    kind="cut-graph", level="suspicion", title="CUT",
    message="{site} {what}, so the prediction learns nothing, and the target is trained in its "
    "place.",
    rank=Rank.MISSING_GRADIENT, style="cut",
)
ACTION_CUT_OFF = Problem(
    kind="cut-graph", level="suspicion", title="CUT",
    message="{site} {what}, so the loss term built at {term} cannot train {weights}. They still "
    "learn from the other terms, so no error is raised.",
    rank=Rank.MISSING_GRADIENT, style="cut",
)
STORED_ACTIONS = Problem(
    kind="cut-graph", level="suspicion", title="NOT THE ACTOR'S ACTION",
    message="{site} runs a critic for the loss that trains {weights}, but on actions that have no "
    "path back to them. They still learn from the other terms, so no error is raised.",
    advice=Advice("11_sample_or_rsample", "Give the critic the actions that the actor has just "
    "sampled, and not those from the replay buffer."), rank=Rank.MISSING_GRADIENT,
)
ALL_FROZEN = Problem(
    kind="cut-graph", level="fault", title="FROZEN",
    message="{site} {does} {weights} with `requires_grad` off, so the loss has no graph.",
    advice=Advice("01_a2c_no_grad", "Call `requires_grad_(True)` on them before the forward pass "
    "of this loss."),
    rank=Rank.STOPS_BACKWARD,
)
FLAT_OPERATION = Problem(
    kind="cut-graph", level="fault", title="CUT",
    message="{site} uses `{value.op.name}`, whose gradient is zero everywhere, so {weights} get "
    "only zeros.",
    advice=Advice("01_a2c_no_grad", "Leave `{value.op.name}` out of the way to the loss, and use "
    "it only when acting."),
    rank=Rank.MISSING_GRADIENT, style="cut",
)
INFERENCE_TENSOR = Problem(
    kind="cut-graph", level="fault", title="INFERENCE TENSOR",
    message="{site} makes {value:a tensor} in inference mode, and {use} then needs it for "
    "training, which autograd refuses.",
    advice=Advice("01_a2c_no_grad", "Use `torch.no_grad()` for anything that is trained on later, "
    "or clone the tensor."),
    rank=Rank.STOPS_BACKWARD,
)
# fmt: on


def weights_cut_off(run: RecordedRun) -> Iterator[Detection]:
    """Find weights that should learn, and that got no gradient from any pass."""
    for pass_ in run.training_passes:
        backward = pass_.backward
        trains_nothing = not weights_behind(*backward.losses)
        if trains_nothing and _excused_as_a_gradient_for_an_input(backward):
            continue
        is_unused = not (trains_nothing or backward.applied)
        if is_unused and backward.next_optimizer and run.orphans(pass_):
            continue  # the optimizer was given the wrong network
        problem = LOSS_CUT_OFF if trains_nothing else WEIGHTS_CUT_OFF
        without_gradient = _expected_weights(run, backward, trains_nothing)
        while without_gradient and (cut := _best_cut(pass_, without_gradient)):
            ran_with = cut.call.outermost.network.weights if cut.call else ()
            behind = without_gradient.intersection(ran_with)
            behind = behind or without_gradient & weights_in(ancestors(cut))
            yield _detect_cut(problem, pass_, cut, weights=behind)
            without_gradient -= behind
            if trains_nothing and not any(weight.optimizers for weight in without_gradient):
                break  # with no optimizer to say what should learn, the rest may be targets


def detached_prediction(run: RecordedRun) -> Iterator[Detection]:
    """Find a TD error whose prediction is detached while its target is attached."""
    for pass_ in run.training_passes:
        for found in pass_.regressions:
            if found.bootstraps and not any(value.attached for value in found.predictions):
                weights = weights_in(ancestors(*found.predictions))
                if cut := _find_cut(pass_, found.predictions[0], weights):
                    yield _detect_cut(PREDICTION_CUT_OFF, pass_, cut, weights=weights)


def constant_term(run: RecordedRun) -> Iterator[Detection]:
    """Find a loss term with no graph. The other terms have one, so PyTorch does not raise."""
    for pass_ in run.training_passes:
        live = [term for term in pass_.terms if term.attached]
        constants = examples(term for term in pass_.terms if term.learned and not term.attached)
        dead = [term for term in constants if not _excused_as_switched_off(term)]
        if not (dead and (trained := weights_behind(*live))):
            continue
        behind_live = set(ancestors(*live))
        for term in dead:
            score = _log_probability_in(pass_, term)
            if score is None and _excused_as_half_of_a_difference(term, behind_live):
                continue
            if cut := _find_cut(pass_, score or term, trained):
                yield _detect_cut(TERM_CUT_OFF, pass_, cut, term=term.site)


def action_cut_off(run: RecordedRun) -> Iterator[Detection]:
    """Find an actor's loss term that reaches the critic, but does not go on to the actor."""
    applied: dict[object, set[Weight]] = {}
    for pass_ in run.training_passes:
        applied.setdefault(pass_.backward.key, set()).update(pass_.backward.applied)
    for pass_ in run.training_passes:
        backward, learners = pass_.backward, applied[pass_.backward.key]
        terms = examples(t for t in pass_.terms if t.attached and learners and not t.weight)
        judges = {term: weights_behind(term) for term in terms if is_network_output(term)}
        for term, weights in judges.items():
            if weights & learners or _excused_as_waiting_for_a_step(weights):
                continue
            cut = _find_cut(pass_, term, learners)
            if cut is None or (cut.is_a(Op.ESCAPE) and _is_for_one_step(cut, backward)):
                if not any(others & learners for others in judges.values()) and pass_.samples:
                    call = next(value for value in graph_of(term) if value.call).calling_site
                    yield STORED_ACTIONS.at(call, backward, term, weights=learners)
            elif not is_sample(cut) and cut.passes_before > backward.previous_index:
                behind = learners & weights_in(ancestors(cut))
                yield _detect_cut(ACTION_CUT_OFF, pass_, cut, weights=behind, term=term.outer_site)


def all_frozen(run: RecordedRun) -> Iterator[Detection]:
    for pass_ in run.training_passes:
        backward = pass_.backward
        behind = walk([backward.loss], operands) if backward.error else []
        leaf = next((value for value in behind if value.weight and value.weight.is_parameter), None)
        if not leaf or leaf.attached or backward.loss.attached:
            continue
        if not _find_cut(pass_, backward.loss, weights_in(behind)):
            user = next(value for value in behind if leaf in value.parents)
            weights = user.call.outermost.network.weights if user.call else weights_in([leaf])
            frozen_at = next((weight.frozen_at for weight in weights if weight.frozen_at), None)
            site, does = (frozen_at, "leaves") if frozen_at else (user.calling_site, "runs")
            yield ALL_FROZEN.at(site, backward, weights=weights, does=does)


def flat_operation(run: RecordedRun) -> Iterator[Detection]:
    """Find weights that reach a loss only through `round`, `sign` or the like."""
    for pass_, value in run.examples(Op.ZERO_GRADIENT):
        losses = (other.backward.loss for other in run.training_passes)
        steered = walk(losses, lambda v: () if v.is_a(Op.ZERO_GRADIENT) else v.gradient_parents)
        if value in pass_.in_graph and (blocked := weights_behind(value) - weights_in(steered)):
            yield FLAT_OPERATION.at(value, pass_.backward, weights=blocked)


def inference_tensor(run: RecordedRun) -> Iterator[Detection]:
    for failure in run.recording.failures:
        for value in failure.inference_inputs[:1]:
            made = next((v for v in ancestors(value) if v.grad_disabled_at), value)
            site = made.grad_disabled_at or made.site
            yield INFERENCE_TENSOR.at(site, None, value, use=failure.site)


def _excused_as_switched_off(term: Value) -> bool:
    """True if the term is multiplied by 0, so the author has switched it off."""
    factors = through([term], Op.MULTIPLY, Op.NEGATE, Op.DIVIDE, *REDUCING)
    return any(value.is_a(Op.MULTIPLY) and value.number == 0 for value in factors)


def _excused_as_waiting_for_a_step(weights: frozenset[Weight]) -> bool:
    """True if the term trains a network whose optimizer has not had its turn."""
    return any(weight.optimizers and not weight.applied for weight in weights)


def _excused_as_a_gradient_for_an_input(backward: Backward) -> bool:
    """True if the gradient is for an input, as in a saliency map."""
    return backward.error is None and any(weight.fed_to_network for weight in backward.reached)


def _expected_weights(run: RecordedRun, backward: Backward, trains_nothing: bool) -> set[Weight]:
    expected = {
        weight
        for optimizer in run.recording.optimizers
        if optimizer.steps or trains_nothing or backward.reached.intersection(optimizer.weights)
        for weight in optimizer.weights
        if weight in run.without_gradient
    }
    if trains_nothing and not expected:
        behind = weights_in(ancestors(*backward.losses, *backward.escapes))
        expected = set(filter(is_learnable, behind))
        if backward.error is not None and not expected:
            expected = behind  # bare tensors that are trained by hand
    return expected


def _best_cut(pass_: Pass, without_gradient: set[Weight]) -> Value | None:
    backward = pass_.backward
    if cut := _find_cut(pass_, backward.loss, without_gradient):
        return cut
    by_integers = _find_cut(pass_, backward.loss, without_gradient, integers=True)
    is_recent = by_integers is not None and by_integers.passes_before == backward.index
    if by_integers and is_recent and not by_integers.is_float and not is_sample(by_integers):
        return by_integers
    # Arithmetic in Python or NumPy cannot be followed, but the way out of PyTorch was seen.
    if any(value.fingerprint is not None for value in pass_.values):
        for escape in sorted(backward.escapes, key=lambda value: -value.serial):
            cut = _find_cut(pass_, escape, without_gradient)
            if cut and not _excused_as_acting(cut, backward):
                return cut
    return by_integers if not weights_behind(backward.loss) else None


def _excused_as_acting(cut: Value, backward: Backward) -> bool:
    """True if the cut is where an action leaves PyTorch on its way to the environment."""
    return cut.grad_disabled_at is not None or is_sample(cut) or _is_for_one_step(cut, backward)


def _is_for_one_step(cut: Value, backward: Backward) -> bool:
    """True if the value is for one observation, and the loss is for many."""
    rows = (value.shape[0] for value in graph_of(backward.loss) if value.output_of and value.shape)
    return (len(cut.shape) < 2 or cut.shape[0] == 1) and max(rows, default=0) > max((1, *cut.shape))


def _excused_as_half_of_a_difference(term: Value, behind_live: set[Value]) -> bool:
    """True if the constant is one side of a difference such as `old - log_prob`."""
    if term in behind_live:
        return True
    made_by = through([term], Op.NEGATE, Op.MULTIPLY, Op.DIVIDE, *CUTTING)
    if any(v.is_a(*REDUCING, Op.REGRESSION) and v.shape == () for v in made_by):
        return any(v in behind_live for v in made_by if v.attached)
    # SAC's Q-value is one: another network's opinion of what the trained network does.
    behind = ancestors(term)
    judges_the_policy = any(v.attached and v.weight is None and v in behind_live for v in behind)
    return not (judges_the_policy and weights_in(behind) - weights_in(behind_live))


def _log_probability_in(pass_: Pass, term: Value) -> Value | None:
    """Return the `log_prob` of a term `log_prob * advantage`, or None for another."""
    parts = set(
        through([term], *REDUCING, *ADDING, Op.NEGATE, Op.MULTIPLY, Op.DIVIDE, Op.EXTREME, Op.JOIN)
    )
    scores = (
        g.log_probability for g in pass_.policy_gradients if g.advantage and g.product in parts
    )
    return next(scores, None)


def _find_cut(
    pass_: Pass, start: Value, weights: Collection[Weight], integers: bool = False
) -> Value | None:
    """Return the value that lost its graph, on the least cut path from `weights` to `start`."""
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
            if not parent.attached and _excused_as_a_constant(pass_, parent, value):
                continue
            cuts_here = parent.attached and not passes_gradient
            # A path that is cut twice would not be fixed by removing one cut.
            toll = cuts_here or value.is_a(Op.DETACH)
            entry = cuts + toll, length + 1, next(order), parent, value if cuts_here else cut
            heapq.heappush(queue, entry)
    return None


def _excused_as_a_constant(pass_: Pass, parent: Value, child: Value) -> bool:
    """A target, an advantage and an old log-probability are cut on purpose."""
    return pass_.is_meant_as_constant(parent, child)


def _detect_cut(problem: Problem, pass_: Pass, cut: Value, **details: Any) -> Detection:
    """Choose the line to blame for a cut, the words for what it does, and the advice."""
    site, spelled = cut.site, "`.data`" if cut.op.name == "data" else "`.detach()`"
    if is_sample(cut) and cut.is_float:
        problem = replace(problem, kind="sampling")
        what, advice = "makes a sample that has no graph", advice_for_a_cut_sample(pass_, cut)
    elif cut.is_a(Op.DETACH):
        # Without the cut, a `.numpy()` after it would only raise.
        escapes = any(use.is_a(Op.ESCAPE) for use in pass_.children.get(cut, ()))
        what = f"drops the graph with {spelled}"
        advice = KEEP_THE_TENSOR if escapes else REMOVE_DETACH
    elif cut.is_a(Op.ESCAPE):
        what, advice = "turns a tensor into plain numbers, which have no graph", KEEP_THE_TENSOR
    elif cut.is_a(Op.REWRAP, Op.LEAF):
        what, advice = "copies the numbers into a new tensor with no graph", DO_NOT_REWRAP
    elif not cut.is_float:
        what, advice = f"uses `{cut.op.name}`, which has no gradient", USE_A_DIFFERENTIABLE_LOSS
    elif cut.checkpoint:
        what = "runs a reentrant checkpoint, which builds no graph if no input requires a gradient"
        site, advice = cut.checkpoint, CHECKPOINT_WITHOUT_REENTRY
    elif cut.grad_disabled_at:
        what = f"switches gradients off for the forward pass at {cut.calling_site.own}"
        site, advice = cut.grad_disabled_at, SWITCH_GRADIENTS_ON
    else:
        what, advice = "runs while gradients are switched off", SWITCH_GRADIENTS_ON
    details |= {"advice": advice, "what": what, "spelled": spelled}
    return problem.at(site, pass_.backward, cut, **details)
