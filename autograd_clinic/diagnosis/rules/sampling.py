"""sampling: `sample()` where the gradient must flow through the action, or the reverse."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Value
from autograd_clinic.diagnosis.facts.operations import LAYERS, REARRANGING, SELECTING, Op
from autograd_clinic.diagnosis.facts.walks import ancestors, nearest_ancestors, walk, weights_in
from autograd_clinic.diagnosis.rules.expressions import examples, through, trained_by
from autograd_clinic.diagnosis.rules.findings import Advice, Detection, Problem
from autograd_clinic.diagnosis.rules.kinds import Rank
from autograd_clinic.diagnosis.rules.roles import (
    LOG_PROB,
    Pass,
    RecordedRun,
    Sample,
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
SPLIT_THE_SAMPLE = Advice(
    "11_sample_or_rsample",
    "Draw with `rsample()`, and detach the action only where it goes into `log_prob`.",
)
ATTACHED_SAMPLE = Problem(
    "sampling", "suspicion", "DRAW NOT DETACHED",
    "{site} draws an action that stays attached, and the loss weighs its log-probability by a "
    "return. The path through the action cancels the path through the mean, so the mean gets no "
    "gradient from it.",
    rank=Rank.WRONG_FORMULA, style="leak",
)
SAMPLE_INTO_CRITIC = Problem(
    "sampling", "suspicion", "CUT",
    "{site} draws a sample that passes no gradient, and the loss feeds it to another network. That "
    "network's verdict on the draw cannot reach {weights}.",
    rank=Rank.WRONG_FORMULA, style="cut",
)
# fmt: on


def rsample_in_score_function(run: RecordedRun) -> Iterator[Detection]:
    """Find an attached action whose log-probability is weighed by a return."""
    for pass_ in run.training:
        for sample in (
            f.value for f in pass_.samples if f.passes_a_gradient and f.value in pass_.in_graph
        ):
            if not _excused_as_pathwise(pass_, sample) and _is_scored_by_a_return(pass_, sample):
                has_other_uses = pass_.backward.loss in _uses_besides_log_prob(pass_, sample)
                yield ATTACHED_SAMPLE.at(
                    sample.site,
                    pass_.backward,
                    sample,
                    advice=DETACH_FOR_LOG_PROB if has_other_uses else USE_SAMPLE,
                    weights=trained_by(sample),
                )
                break


def sample_in_pathwise_loss(run: RecordedRun) -> Iterator[Detection]:
    """Find a detached action that the loss feeds to a critic, as in SAC."""
    for pass_ in run.training:
        backward = pass_.backward
        for found in pass_.samples:
            sample, policy = found.value, trained_by(*found.policy)
            if found.passes_a_gradient or sample.passes_before != backward.index:
                continue
            if policy & backward.reached and _is_judged_by_a_critic(pass_, found):
                yield SAMPLE_INTO_CRITIC.at(
                    sample.site,
                    backward,
                    sample,
                    advice=advice_for_a_cut_sample(pass_, sample),
                    weights=policy,
                )
                break


def advice_for_a_cut_sample(pass_: Pass, sample: Value) -> Advice:
    """Advise `rsample()`, and also a detach if a return weighs the `log_prob`."""
    return SPLIT_THE_SAMPLE if _is_scored_by_a_return(pass_, sample) else USE_RSAMPLE


def _is_scored_by_a_return(pass_: Pass, sample: Value) -> bool:
    carried = walk(
        [sample], lambda v: [c for c in pass_.children[v] if c.attached or not v.attached]
    )
    scored = set(pass_.attached_uses([v for v in carried if v.via == LOG_PROB and v.attached]))
    return any(
        found.log_probability in scored
        and not (found.advantage and found.advantage.attached)
        and not _excused_as_a_temperature(pass_, found.advantage, sample)
        for found in pass_.policy_gradients
    )


def _is_judged_by_a_critic(pass_: Pass, sample: Sample) -> bool:
    own_calls = {value.call for value in sample.policy}
    critics = [
        value
        for value in _uses_as_input(pass_, sample.value)
        if value in pass_.in_graph and value.is_a(*LAYERS) and value.call not in own_calls
    ]
    if not critics or _excused_as_straight_through(sample, critics):
        return False
    is_maximised = not set(critics).isdisjoint(through(pass_.terms, *REARRANGING, *SELECTING))
    is_scored = any(v.via == LOG_PROB for v in walk([sample.value], pass_.children.__getitem__))
    return is_maximised or not (is_scored or pass_.in_graph.isdisjoint(sample.policy))


def _excused_as_straight_through(sample: Sample, critics: list[Value]) -> bool:
    """A straight-through estimator gives the sample its gradient back."""
    behind = walk(critics, lambda value: () if value is sample.value else value.gradient_parents)
    return trained_by(*sample.policy) <= weights_in(behind)


def _excused_as_pathwise(pass_: Pass, sample: Value) -> bool:
    """The loss feeds the sample to a critic or a regression, so it needs the graph."""
    after = set(walk([sample], pass_.children.__getitem__))
    if any(term in after and is_estimate(term) for term in examples(pass_.terms)):
        return True  # even across a cut, which is then the fault
    return any(
        value.is_a(*LAYERS, Op.REGRESSION) for value in _uses_besides_log_prob(pass_, sample)
    )


def _excused_as_a_temperature(pass_: Pass, factor: Value | None, sample: Value) -> bool:
    """The factor is a temperature: one number, whatever the action was."""
    if factor and any(size > 1 for size in factor.shape):
        return False
    acted_on = (e for e in pass_.backward.escapes if not is_log_probability(e))
    behind = [
        *(ancestors(factor) if factor else ()),
        *(v for e in acted_on for v in nearest_ancestors(e, 4)),
    ]
    return not any(value.site is sample.site for value in behind)


def _uses_besides_log_prob(pass_: Pass, sample: Value) -> list[Value]:
    return walk(
        [sample],
        lambda v: [c for c in pass_.children[v] if c in pass_.in_graph and c.via != LOG_PROB],
    )


def _uses_as_input(pass_: Pass, sample: Value) -> list[Value]:
    """Return what is computed from a sample, up to its log-probability or a cut."""

    def onward(value: Value) -> Iterator[Value]:
        for child in pass_.children[value]:
            is_cut = child.is_a(Op.DETACH) or (value.attached and not child.attached)
            if child.via != LOG_PROB and not is_cut:
                yield child

    return walk([sample], onward)
