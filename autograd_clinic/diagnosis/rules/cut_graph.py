"""cut-graph: the loss depends on some weights, but no gradient can get back to them."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Backward, Value, Weight
from autograd_clinic.diagnosis.facts.operations import ADDING, CUTTING, REDUCING, Op
from autograd_clinic.diagnosis.facts.walks import ancestors, walk, weights_in
from autograd_clinic.diagnosis.rules import advice, kinds, words
from autograd_clinic.diagnosis.rules.cuts import find_cut, observe_cut
from autograd_clinic.diagnosis.rules.expressions import (
    calling_site,
    examples,
    is_learnable,
    operands,
    outer_site,
    through,
    trained_by,
)
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.roles import Pass, Run, is_draw, is_estimate


def starved_weights(run: Run) -> Iterator[Observation]:
    """Weights that should learn, and got no gradient from any pass."""
    for seen in run.training:
        backward = seen.backward
        trains_nothing = not trained_by(*backward.losses)
        if trains_nothing and _excused_as_a_gradient_for_an_input(backward):
            continue
        form = kinds.LOSS_CUT_OFF if trains_nothing else kinds.WEIGHTS_CUT_OFF
        starved = _expected_weights(run, backward, trains_nothing)
        while starved and (cut := _best_cut(seen, starved)):
            ran_with = cut.call.outermost.network.weights if cut.call else ()
            behind = starved.intersection(ran_with) or starved & weights_in(ancestors(cut))
            yield observe_cut(form, seen, cut, frozenset(behind))
            starved -= behind
            if trains_nothing and not any(weight.optimizers for weight in starved):
                break  # with no optimizer to say what should learn, the rest may be targets


def detached_prediction(run: Run) -> Iterator[Observation]:
    for seen in run.training:
        for found in seen.regressions:
            if found.bootstraps and not any(value.attached for value in found.predictions):
                weights = frozenset(weights_in(ancestors(*found.predictions)))
                if cut := find_cut(seen, found.predictions[0], weights):
                    yield observe_cut(kinds.PREDICTION_CUT_OFF, seen, cut, weights)


def constant_term(run: Run) -> Iterator[Observation]:
    """A term of the loss that trains nothing, while another term keeps the error away."""
    for seen in run.training:
        live = [term for term in seen.terms if term.attached]
        constants = examples(term for term in seen.terms if term.learned and not term.attached)
        dead = [term for term in constants if not _excused_as_switched_off(term)]
        if not (dead and (trained := trained_by(*live))):
            continue
        behind_live = set(ancestors(*live))
        for term in dead:
            score = _log_probability_in(seen, term)
            if score is None and _excused_as_half_of_a_difference(term, behind_live):
                continue
            if cut := find_cut(seen, score or term, trained):
                yield observe_cut(kinds.TERM_CUT_OFF, seen, cut, frozenset(), term=term.site)


def verdict_cut_off(run: Run) -> Iterator[Observation]:
    """A term has a graph, but only into a critic: the policy's action is cut on its way there."""
    applied: dict[object, set[Weight]] = {}
    for seen in run.training:
        applied.setdefault(seen.backward.key, set()).update(seen.backward.applied)
    for seen in run.training:
        learners = applied[seen.backward.key]
        for term in examples(t for t in seen.terms if t.attached and learners and not t.weight):
            judges = trained_by(term)
            if judges & learners or not is_estimate(term) or _excused_as_waiting_for_a_step(judges):
                continue
            cut = find_cut(seen, term, learners)
            if cut and not is_draw(cut) and cut.passes_before > seen.backward.previous_index:
                weights = frozenset(learners & weights_in(ancestors(cut)))
                yield observe_cut(kinds.VERDICT_CUT_OFF, seen, cut, weights, term=outer_site(term))


def all_frozen(run: Run) -> Iterator[Observation]:
    for seen in run.training:
        backward = seen.backward
        if backward.loss.attached or backward.error is None:
            continue
        behind = walk([backward.loss], operands)
        leaves = [value for value in behind if value.weight and value.weight.is_parameter]
        if (
            leaves
            and not leaves[0].attached
            and not find_cut(seen, backward.loss, weights_in(behind))
        ):
            user = next(value for value in behind if leaves[0] in value.parents)
            weights = user.call.outermost.network.weights if user.call else weights_in(leaves[:1])
            frozen_at = next((weight.frozen_at for weight in weights if weight.frozen_at), None)
            yield observe(
                kinds.ALL_FROZEN,
                advice.UNFREEZE,
                frozen_at or calling_site(user),
                during=backward,
                weights=frozenset(weights),
                does="leaves" if frozen_at else "runs",
            )


def flat_operation(run: Run) -> Iterator[Observation]:
    """Weights whose only way to a loss leads through `round`, `sign` or the like."""
    flat = [(s, v) for s in run.training for v in s.examples if v.is_a(Op.FLAT) and v in s.in_graph]
    losses = [seen.backward.loss for seen in run.training] if flat else []
    steered = weights_in(walk(losses, lambda v: () if v.is_a(Op.FLAT) else v.gradient_parents))
    for seen, value in flat:
        if blocked := trained_by(value) - steered:
            yield observe(
                kinds.FLAT_OPERATION,
                advice.ROUND_ONLY_WHEN_ACTING,
                value.site,
                during=seen.backward,
                at=value,
                weights=blocked,
                op=value.op.name,
            )


def inference_tensor(run: Run) -> Iterator[Observation]:
    for failure in run.recording.failures:
        for value in failure.inference_inputs[:1]:
            made = next((v for v in ancestors(value) if v.switched_off_at), value)
            yield observe(
                kinds.INFERENCE_TENSOR,
                advice.AVOID_INFERENCE_MODE,
                made.switched_off_at or made.site,
                at=value,
                tensor=words.name_value(value, "a tensor"),
                use=failure.site,
            )


def _excused_as_switched_off(term: Value) -> bool:
    """Its coefficient is zero."""
    factors = through([term], Op.MULTIPLY, Op.NEGATE, Op.DIVIDE, *REDUCING)
    return any(value.is_a(Op.MULTIPLY) and value.number == 0 for value in factors)


def _excused_as_waiting_for_a_step(weights: frozenset[Weight]) -> bool:
    """The term trains a network whose optimizer has not had its turn."""
    return any(weight.optimizers and not weight.applied for weight in weights)


def _excused_as_a_gradient_for_an_input(backward: Backward) -> bool:
    """A saliency map or an adversarial example."""
    return backward.error is None and any(weight.fed_to_network for weight in backward.reached)


def _expected_weights(run: Run, backward: Backward, trains_nothing: bool) -> set[Weight]:
    expected = {
        weight
        for optimizer in run.recording.optimizers
        if optimizer.steps or trains_nothing or backward.reached.intersection(optimizer.weights)
        for weight in optimizer.weights
        if weight in run.starved
    }
    if trains_nothing and not expected:
        behind = weights_in(ancestors(*backward.losses, *backward.escapes))
        expected = set(filter(is_learnable, behind))
        if backward.error is not None and not expected:
            expected = behind  # bare tensors that are trained by hand
    return expected


def _best_cut(seen: Pass, starved: set[Weight]) -> Value | None:
    backward = seen.backward
    if cut := find_cut(seen, backward.loss, starved):
        return cut
    by_integers = find_cut(seen, backward.loss, starved, integers=True)
    is_recent = by_integers is not None and by_integers.passes_before == backward.index
    if by_integers and is_recent and not by_integers.is_float and not is_draw(by_integers):
        return by_integers
    # Arithmetic in Python or NumPy cannot be followed, but the way out of PyTorch was seen.
    if any(value.fingerprint is not None for value in seen.values):
        for escape in sorted(backward.escapes, key=lambda value: -value.serial):
            cut = find_cut(seen, escape, starved)
            if cut and not _excused_as_acting(cut):
                return cut
    return by_integers if not trained_by(backward.loss) else None


def _excused_as_acting(cut: Value) -> bool:
    """An action leaves PyTorch on its way to the environment."""
    return cut.switched_off_at is not None or is_draw(cut)


def _excused_as_half_of_a_difference(term: Value, behind_live: set[Value]) -> bool:
    """The constant in `old_log_prob - log_prob` is no loss of its own."""
    if term in behind_live:
        return True
    made_by = through([term], Op.NEGATE, Op.MULTIPLY, Op.DIVIDE, *CUTTING)
    if any(v.is_a(*REDUCING, Op.REGRESSION) and v.shape == () for v in made_by):
        return any(v in behind_live for v in made_by if v.attached)
    # SAC's Q-value is one: another network's opinion of what the trained network does.
    behind = ancestors(term)
    judges_the_policy = any(v.attached and v.weight is None and v in behind_live for v in behind)
    return not (judges_the_policy and weights_in(behind) - weights_in(behind_live))


def _log_probability_in(seen: Pass, term: Value) -> Value | None:
    """In `log_prob * advantage`, only the log-probability is meant to be attached."""
    parts = set(
        through([term], *REDUCING, *ADDING, Op.NEGATE, Op.MULTIPLY, Op.DIVIDE, Op.EXTREME, Op.JOIN)
    )
    scores = (
        g.log_probability for g in seen.policy_gradients if g.advantage and g.product in parts
    )
    return next(scores, None)
