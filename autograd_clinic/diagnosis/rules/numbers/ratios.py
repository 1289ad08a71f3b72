"""Target to gradient, for PPO: the ratio compares the policy with its past, and is clipped."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ...facts.graph import Value
from ...facts.numbers import CapturedPass
from ...facts.operations import Op
from ...facts.walks import graph_of, nearest_ancestors
from ..expressions import weights_behind
from ..findings import Advice, Problem
from ..kinds import Rank
from ..words import span
from .analysis import MIN_EVENTS, MIN_ROWS, Analysis, Outcomes, Passed
from .fitting import mostly
from .gradients import sign_line

# fmt: off
NOT_A_RATIO = Problem(
    kind="ppo-ratio", level="fault", title="NOT A RATIO OF PROBABILITIES",
    message="{site} computes the ratio that PPO clips, but it {what}.",
    advice=Advice("09_ppo_freed_graph", "Use `(log_prob - old_log_prob).exp()`. Store each action "
    "as it was sampled, with the log-probability of that very action."),
)
OPTIMISTIC = Problem(
    kind="ppo-ratio", level="suspicion", title="CLIPPING HOLDS NOTHING BACK",
    message="{site} takes the side with the smaller loss, of the clipped and the unclipped term. "
    "So a ratio that is too far out is pushed further, and a ratio that should come back is not.",
    advice=Advice("09_ppo_freed_graph", "Use `-torch.min(ratio * advantage, clipped * advantage)`, "
    "with `min` and with the minus sign."),
    rank=Rank.WRONG_FORMULA,
)
RANGE_WITHOUT_ONE = Problem(
    kind="ppo-ratio", level="fault", title="A RATIO OF 1 IS CLIPPED",
    message="{site} clips a ratio of 1, although the policy has not moved.",
    advice=Advice("09_ppo_freed_graph", "Use `ratio.clamp(1 - clip, 1 + clip)`."),
    rank=Rank.WRONG_FORMULA,
)
RATIO_OF_ITSELF = Problem(
    kind="missing-stop-gradient", level="fault", title="GRADIENTS CANCEL",
    message="{site} subtracts a log-probability from itself, with both sides attached. Their "
    "gradients cancel exactly, so this term trains nothing.",
    advice=Advice("18_grpo_loss_and_kl", "Detach the old log-probability, as in `logp - "
    "logp.detach()`."),
    rank=Rank.WRONG_FORMULA,
)
# fmt: on

NEAR_ONE = 0.02  # a first ratio moves this far by rounding alone
SOME_ARE_ONE = 0.2  # of the ratios; no other policy agrees with this one so often


def _clipped(run: Analysis) -> Iterator[tuple[CapturedPass, Value, Value]]:
    """Yield each `min` or `max` of a term and its clipped twin, with the ratio that is clipped."""
    for captured in reversed({seen.backward.key: seen for seen in reversed(run.passes)}.values()):
        for value in graph_of(*captured.backward.losses):
            if not (value.is_a(Op.EXTREME) and len(value.gradient_parents) == 2):
                continue
            for one, other in permutations(nearest_ancestors(side, 4) for side in value.parents):
                ratios = [v.parents[0] for v in one if v.is_a(Op.CLAMP) and v not in other]
                for ratio in (ratio for ratio in ratios[:1] if ratio in other):
                    near = nearest_ancestors(ratio, MIN_ROWS)
                    if ratio.is_a(Op.EXP) or run.numbers.scores.keys() & near:
                        yield captured, value, ratio


def ratio_is_a_ratio(run: Analysis) -> Outcomes:
    """Its old side is a constant, it starts at 1, and it grows with the action's probability."""
    # An old side that is kept for later epochs is a stale graph, which has its own rule.
    has_failed = any(seen.backward.error for seen in run.training_passes)
    for seen in () if has_failed else run.training_passes:
        for found in seen.ratios:
            weights = weights_behind(found.new)
            if found.value.bounds == (1.0, 1.0) and weights_behind(found.old) == weights:
                yield RATIO_OF_ITSELF.at(found.quotient, seen.backward, weights=weights)
    for captured, _, ratio in _clipped(run):
        by_ratio = captured.gradients.get(ratio)
        if by_ratio is None or ratio.numbers is None:
            continue
        ratios = ratio.numbers.ravel()[by_ratio.ravel() != 0]
        is_reversed = False
        tolerance = NEAR_ONE
        behind = sorted(run.numbers.scores.keys() & graph_of(ratio), key=lambda value: value.serial)
        if scores := [run.numbers.scores[value] for value in behind if value in captured.gradients]:
            each = [
                captured.gradients[s.value].reshape(len(s.actions), -1).mean(1) * s.slope
                for s in scores
            ]
            by_score, tolerance = np.concatenate(each), max(tolerance, scores[0].tolerance)
            is_reversed = by_ratio.size == len(by_score) and by_score @ by_ratio.ravel() < 0
        is_one = np.isclose(ratios, 1, atol=tolerance)
        # Another policy's data, or a running normalisation, moves every ratio, and rightly so.
        is_same_policy = any(p[0].is_first and not p[0].differs.any() for p in run.pairs)
        is_same_policy |= (abs(ratios - 1) < 1e-5).sum() > SOME_ARE_ONE * len(ratios)
        must_be_one = captured.last_change < 0 and is_same_policy
        if is_reversed or (must_be_one and (~is_one).sum() > MIN_EVENTS):
            site = (ratio.parents[0] if is_reversed and ratio.is_a(Op.EXP) else ratio).site
            what = f"is {span(ratios)} before any step, and not 1"
            what = "falls when the action becomes more likely" if is_reversed else what
            yield run.found(NOT_A_RATIO, site, captured.backward, what=what)


def clipping_is_pessimistic(run: Analysis) -> Outcomes:
    for captured, extreme, ratio in _clipped(run):
        near = nearest_ancestors(extreme, MIN_ROWS)
        clamp = next(value for value in near if value.is_a(Op.CLAMP) and ratio in value.parents)
        if ratio.numbers is not None and clamp.numbers is not None:
            moved = abs(clamp.numbers - 1)[abs(ratio.numbers - 1) < 1e-3]
            if mostly(moved > 1e-3, MIN_EVENTS):
                yield run.found(RANGE_WITHOUT_ONE, clamp.site, captured.backward)
        if (gradient := captured.gradients.get(extreme)) is not None and gradient.any():
            is_raised, is_min = captured.direction * gradient.sum() > 0, "min" in extreme.op.name
            if is_raised == is_min:
                yield Passed("a ratio that is too far out is not pushed further", is_main=False)
            else:  # `min` is the usual form, so there it is the minus sign that is missing
                site = sign_line(extreme, captured.backward.loss) if is_min else extreme.site
                yield run.found(OPTIMISTIC, site, captured.backward)
