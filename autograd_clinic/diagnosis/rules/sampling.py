"""sampling: `sample` where the gradient must pass through the draw, `rsample` where it must not."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Value
from autograd_clinic.diagnosis.facts.operations import LAYERS, REARRANGING, SELECTING, Op
from autograd_clinic.diagnosis.facts.walks import ancestors, nearest_ancestors, walk, weights_in
from autograd_clinic.diagnosis.rules.expressions import examples, through, trained_by
from autograd_clinic.diagnosis.rules.findings import Advice, Detection, Problem
from autograd_clinic.diagnosis.rules.kinds import Rank
from autograd_clinic.diagnosis.rules.roles import (
    LOG_PROB,
    Draw,
    Pass,
    Run,
    is_estimate,
    is_log_probability,
)

# fmt: off
USE_SAMPLE = Advice(
    "11_sample_or_rsample", "Draw with `sample()`, or detach the action before `log_prob`."
)
DETACH_FOR_LOG_PROB = Advice(
    "11_sample_or_rsample",
    "Detach the action where it goes into `log_prob`. The rest of the loss needs it attached.",
)
USE_RSAMPLE = Advice(
    "11_sample_or_rsample",
    "Draw with `rsample()`, or for a discrete choice with `F.gumbel_softmax`.",
)
SPLIT_THE_DRAW = Advice(
    "11_sample_or_rsample",
    "Draw with `rsample()`, and detach the action only where it goes into `log_prob`.",
)
ATTACHED_DRAW = Problem(
    "sampling", "suspicion", "DRAW NOT DETACHED",
    "{site} draws an action that stays attached, and the loss weighs its log-probability by a "
    "return. The path through the action cancels the path through the mean, so the mean gets no "
    "gradient from it.",
    rank=Rank.WRONG_FORMULA, style="leak",
)
DRAW_INTO_CRITIC = Problem(
    "sampling", "suspicion", "CUT",
    "{site} draws a sample that passes no gradient, and the loss feeds it to another network. That "
    "network's verdict on the draw cannot reach {weights}.",
    rank=Rank.WRONG_FORMULA, style="cut",
)
# fmt: on


def rsample_in_score_function(run: Run) -> Iterator[Detection]:
    for seen in run.training:
        for draw in (
            f.value for f in seen.draws if f.passes_a_gradient and f.value in seen.in_graph
        ):
            if not _excused_as_pathwise(seen, draw) and _is_scored_by_a_return(seen, draw):
                has_other_uses = seen.backward.loss in _uses_besides_log_prob(seen, draw)
                yield ATTACHED_DRAW.at(
                    draw.site,
                    seen.backward,
                    draw,
                    advice=DETACH_FOR_LOG_PROB if has_other_uses else USE_SAMPLE,
                    weights=trained_by(draw),
                )
                break


def sample_in_pathwise_loss(run: Run) -> Iterator[Detection]:
    for seen in run.training:
        backward = seen.backward
        for found in seen.draws:
            draw, policy = found.value, trained_by(*found.policy)
            if found.passes_a_gradient or draw.passes_before != backward.index:
                continue
            if policy & backward.reached and _is_judged_by_a_critic(seen, found):
                yield DRAW_INTO_CRITIC.at(
                    draw.site,
                    backward,
                    draw,
                    advice=advice_for_a_cut_draw(seen, draw),
                    weights=policy,
                )
                break


def advice_for_a_cut_draw(seen: Pass, draw: Value) -> Advice:
    """Plain `rsample` would only swap this fault for its mirror, if a return weighs the draw."""
    return SPLIT_THE_DRAW if _is_scored_by_a_return(seen, draw) else USE_RSAMPLE


def _is_scored_by_a_return(seen: Pass, draw: Value) -> bool:
    carried = walk([draw], lambda v: [c for c in seen.children[v] if c.attached or not v.attached])
    scored = set(seen.attached_uses([v for v in carried if v.via == LOG_PROB and v.attached]))
    return any(
        found.log_probability in scored
        and not (found.advantage and found.advantage.attached)
        and not _excused_as_a_temperature(seen, found.advantage, draw)
        for found in seen.policy_gradients
    )


def _is_judged_by_a_critic(seen: Pass, draw: Draw) -> bool:
    own_calls = {value.call for value in draw.policy}
    critics = [
        value
        for value in _uses_as_input(seen, draw.value)
        if value in seen.in_graph and value.is_a(*LAYERS) and value.call not in own_calls
    ]
    if not critics or _excused_as_straight_through(draw, critics):
        return False
    is_maximised = not set(critics).isdisjoint(through(seen.terms, *REARRANGING, *SELECTING))
    is_scored = any(v.via == LOG_PROB for v in walk([draw.value], seen.children.__getitem__))
    return is_maximised or not (is_scored or seen.in_graph.isdisjoint(draw.policy))


def _excused_as_straight_through(draw: Draw, critics: list[Value]) -> bool:
    """Such an estimator adds the path back that the draw lacks."""
    behind = walk(critics, lambda value: () if value is draw.value else value.gradient_parents)
    return trained_by(*draw.policy) <= weights_in(behind)


def _excused_as_pathwise(seen: Pass, draw: Value) -> bool:
    """Such a loss takes the draw into a critic, or straight into a regression."""
    after = set(walk([draw], seen.children.__getitem__))
    if any(term in after and is_estimate(term) for term in examples(seen.terms)):
        return True  # even across a cut, which is then the fault
    return any(value.is_a(*LAYERS, Op.REGRESSION) for value in _uses_besides_log_prob(seen, draw))


def _excused_as_a_temperature(seen: Pass, factor: Value | None, draw: Value) -> bool:
    """A temperature is one number, whatever the action. A return varies, or follows the action."""
    if factor and any(size > 1 for size in factor.shape):
        return False
    acted_on = (e for e in seen.backward.escapes if not is_log_probability(e))
    behind = [
        *(ancestors(factor) if factor else ()),
        *(v for e in acted_on for v in nearest_ancestors(e, 4)),
    ]
    return not any(value.site is draw.site for value in behind)


def _uses_besides_log_prob(seen: Pass, draw: Value) -> list[Value]:
    return walk(
        [draw], lambda v: [c for c in seen.children[v] if c in seen.in_graph and c.via != LOG_PROB]
    )


def _uses_as_input(seen: Pass, draw: Value) -> list[Value]:
    """What is computed from a detached draw, up to its log-probability or a deliberate cut."""

    def onward(value: Value) -> Iterator[Value]:
        for child in seen.children[value]:
            is_cut = child.is_a(Op.DETACH) or (value.attached and not child.attached)
            if child.via != LOG_PROB and not is_cut:
                yield child

    return walk([draw], onward)
