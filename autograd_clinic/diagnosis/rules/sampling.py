"""sampling: an action comes from the wrong one of `sample()` and `rsample()`.

A REINFORCE term, `log_prob(action) * weight`, needs a detached action, from `sample()`. A loss such
as SAC's `-Q(state, action)` needs the gradient to flow through the action, from `rsample()`.
"""

from collections.abc import Iterator

from ..facts.graph import Value
from ..facts.operations import LAYERS, REARRANGING, SELECTING, Op
from ..facts.walks import ancestors, nearest_ancestors, walk, weights_in
from .expressions import examples, through, weights_behind
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import LOG_PROB, Pass, RecordedRun, Sample, is_log_probability, is_network_output

# fmt: off
USE_SAMPLE = Advice("11_sample_or_rsample", "Use `sample()`, or detach the action before "
    "`log_prob`.")
DETACH_FOR_LOG_PROB = Advice("11_sample_or_rsample", "Detach the action where it goes into "
    "`log_prob`. The rest of the loss needs it attached.")
USE_RSAMPLE = Advice("11_sample_or_rsample", "Use `rsample()`, or for a discrete choice "
    "`F.gumbel_softmax`.")
RSAMPLE_AND_DETACH = Advice("11_sample_or_rsample", "Use `rsample()`, and detach the action only "
    "where it goes into `log_prob`.")
ATTACHED_SAMPLE = Problem(
    kind="sampling", level="suspicion", title="SAMPLE NOT DETACHED",
    message="{site} samples an action that stays attached, and the loss weighs its log-probability "
    "by a return. The path through the action cancels the path through the mean, so the mean gets "
    "no gradient from it.",
    rank=Rank.WRONG_FORMULA, style="leak",
)
SAMPLE_INTO_CRITIC = Problem(
    kind="sampling", level="suspicion", title="CUT",
    message="{site} makes a sample that passes no gradient, and the loss feeds it to another "
    "network. The gradient from that network cannot reach {weights}.",
    rank=Rank.WRONG_FORMULA, style="cut",
)
# fmt: on


def rsample_in_reinforce_term(run: RecordedRun) -> Iterator[Detection]:
    """Find an action that is still attached where its `log_prob` is multiplied by a weight."""
    for pass_ in run.training_passes:
        attached = (sample.value for sample in pass_.samples if sample.carries_gradient)
        for action in filter(pass_.in_graph.__contains__, attached):
            if not _excused_as_pathwise(pass_, action) and _is_in_a_reinforce_term(pass_, action):
                has_other_uses = pass_.backward.loss in _uses_besides_log_prob(pass_, action)
                advice = DETACH_FOR_LOG_PROB if has_other_uses else USE_SAMPLE
                weights = weights_behind(action)
                yield ATTACHED_SAMPLE.at(action, pass_.backward, advice=advice, weights=weights)
                break


def sample_fed_to_critic(run: RecordedRun) -> Iterator[Detection]:
    """Find a detached action that the loss feeds to a critic, as in SAC."""
    for pass_ in run.training_passes:
        backward = pass_.backward
        for sample in pass_.samples:
            action, weights = sample.value, weights_behind(*sample.policy)
            is_from_an_earlier_pass = action.passes_before != backward.index  # as in a replay
            if sample.carries_gradient or is_from_an_earlier_pass:
                continue
            if weights & backward.reached and _is_fed_to_a_critic(pass_, sample):
                advice = advice_for_a_cut_sample(pass_, action)
                yield SAMPLE_INTO_CRITIC.at(action, backward, advice=advice, weights=weights)
                break


def advice_for_a_cut_sample(pass_: Pass, action: Value) -> Advice:
    """Advise `rsample()`, and also a detach if the loss has a REINFORCE term on this action."""
    return RSAMPLE_AND_DETACH if _is_in_a_reinforce_term(pass_, action) else USE_RSAMPLE


def _is_in_a_reinforce_term(pass_: Pass, action: Value) -> bool:
    """Return True if the action's `log_prob` is multiplied by a detached weight in the loss."""
    # Follow the action forwards, and stop where a graph is cut.
    uses = walk([action], lambda v: [c for c in pass_.children[v] if c.attached or not v.attached])
    log_probs = set(pass_.attached_uses([v for v in uses if v.via == LOG_PROB and v.attached]))
    return any(
        term.log_probability in log_probs
        and not (term.advantage and term.advantage.attached)
        and not _excused_as_a_temperature(pass_, term.advantage, action)
        for term in pass_.policy_gradients
    )


def _is_fed_to_a_critic(pass_: Pass, sample: Sample) -> bool:
    """Return True if another network reads the action, and should train the policy through it."""
    own_calls = {value.call for value in sample.policy}
    layers = [
        value
        for value in _uses_as_input(pass_, sample.value)
        if value in pass_.in_graph and value.is_a(*LAYERS) and value.call not in own_calls
    ]
    if not layers or _excused_as_straight_through(sample, layers):
        return False
    if not set(layers).isdisjoint(through(pass_.terms, *REARRANGING, *SELECTING)):
        return True  # the network's output is itself a term of the loss, as SAC's Q-value is
    # As in a VAE: another term trains the distribution, and there is no REINFORCE term instead.
    has_log_prob = any(v.via == LOG_PROB for v in walk([sample.value], pass_.children.__getitem__))
    return not has_log_prob and any(value in pass_.in_graph for value in sample.policy)


def _excused_as_straight_through(sample: Sample, layers: list[Value]) -> bool:
    """Return True if the gradient goes around the sample, as in `hard + probs - probs.detach()`."""
    behind = walk(layers, lambda value: () if value is sample.value else value.gradient_parents)
    return weights_behind(*sample.policy) <= weights_in(behind)


def _excused_as_pathwise(pass_: Pass, action: Value) -> bool:
    """Return True if the action also goes into a critic or a regression, which needs its graph."""
    after = set(walk([action], pass_.children.__getitem__))
    if any(term in after and is_network_output(term) for term in examples(pass_.terms)):
        return True  # if a detach lies in between, that is the bug, and not `rsample()`
    return any(v.is_a(*LAYERS, Op.REGRESSION) for v in _uses_besides_log_prob(pass_, action))


def _excused_as_a_temperature(pass_: Pass, factor: Value | None, action: Value) -> bool:
    """Return True if the factor is an entropy coefficient, such as SAC's alpha, and no reward.

    `factor` is None for a Python number. A single number can still be a reward: if it was computed
    from the action, or if the action left PyTorch, as it does on its way to an environment.
    """
    if factor and any(size > 1 for size in factor.shape):
        return False
    left_pytorch = (value for value in pass_.backward.escapes if not is_log_probability(value))
    # Four values back reach past `action.clamp(...).cpu().numpy()`.
    behind = [v for value in left_pytorch for v in nearest_ancestors(value, 4)]
    behind += ancestors(factor) if factor else []
    return not any(value.site is action.site for value in behind)  # by line: a loop samples often


def _uses_besides_log_prob(pass_: Pass, action: Value) -> list[Value]:
    return walk(
        [action],
        lambda v: [c for c in pass_.children[v] if c in pass_.in_graph and c.via != LOG_PROB],
    )


def _uses_as_input(pass_: Pass, action: Value) -> list[Value]:
    """Return what is computed from a sample, up to its log-probability or a cut."""

    def onward(value: Value) -> Iterator[Value]:
        for child in pass_.children[value]:
            is_cut = child.is_a(Op.DETACH) or (value.attached and not child.attached)
            if child.via != LOG_PROB and not is_cut:
                yield child

    return walk([action], onward)
