"""sampling: `sample` where the gradient must pass through the draw, `rsample` where it must not."""

from collections.abc import Iterator

from autograd_clinic.facts.operations import LAYERS, REARRANGING, SELECTING, Op
from autograd_clinic.facts.recording import Value
from autograd_clinic.facts.walks import ancestors, nearest_ancestors, walk
from autograd_clinic.rules import advice, kinds
from autograd_clinic.rules.expressions import through, trained_by
from autograd_clinic.rules.findings import Observation, observe
from autograd_clinic.rules.roles import LOG_PROB, Draw, Pass, Run, is_log_probability


def rsample_in_score_function(run: Run) -> Iterator[Observation]:
    for seen in run.training:
        for draw in (found.value for found in seen.draws if found.value in seen.in_graph):
            if _excused_as_pathwise(seen, draw):
                continue
            scores = [v for v in _attached_uses(seen, [draw]) if v.via == LOG_PROB]
            scored = set(_attached_uses(seen, scores))
            if any(
                found.log_probability in scored
                and not (found.advantage and found.advantage.attached)
                and not _excused_as_a_temperature(seen, found.advantage, draw)
                for found in seen.policy_gradients
            ):
                yield observe(
                    kinds.ATTACHED_DRAW,
                    advice.USE_SAMPLE,
                    draw.site,
                    during=seen.backward,
                    at=draw,
                    weights=trained_by(draw),
                )
                break


def sample_in_pathwise_loss(run: Run) -> Iterator[Observation]:
    for seen in run.training:
        backward = seen.backward
        for found in seen.draws:
            draw, policy = found.value, trained_by(*found.policy)
            if draw.attached or draw.passes_before != backward.index:
                continue
            if policy & backward.reached and _is_judged_by_a_critic(seen, found):
                yield observe(
                    kinds.DRAW_INTO_CRITIC,
                    advice.USE_RSAMPLE,
                    draw.site,
                    during=backward,
                    at=draw,
                    weights=policy,
                )
                break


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
    return trained_by(*draw.policy) <= trained_by(*critics)


def _excused_as_pathwise(seen: Pass, draw: Value) -> bool:
    """Such a loss takes the draw into a critic, or straight into a regression."""
    uses = walk([draw], lambda v: [c for c in seen.children[v] if _carries(seen, c)])
    return any(value.is_a(*LAYERS, Op.REGRESSION) for value in uses)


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


def _carries(seen: Pass, value: Value) -> bool:
    return value in seen.in_graph and value.via != LOG_PROB


def _attached_uses(seen: Pass, starts: list[Value]) -> list[Value]:
    return walk(starts, lambda v: [c for c in seen.children[v] if c in seen.in_graph])


def _uses_as_input(seen: Pass, draw: Value) -> list[Value]:
    """What is computed from a detached draw, up to its log-probability or a deliberate cut."""

    def onward(value: Value) -> Iterator[Value]:
        for child in seen.children[value]:
            is_cut = child.is_a(Op.DETACH) or (value.attached and not child.attached)
            if child.via != LOG_PROB and not is_cut:
                yield child

    return walk([draw], onward)
