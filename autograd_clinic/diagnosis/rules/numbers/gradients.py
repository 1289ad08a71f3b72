"""Target to gradient: a better outcome makes its action more likely, or its value higher."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ...facts.graph import Array, Value, Weight
from ...facts.numbers import CapturedPass
from ...facts.operations import LAYERS, REARRANGING, REDUCING, Op
from ...facts.sites import Site
from ...facts.walks import children_within, graph_of, nearest_ancestors, walk
from ..expressions import through, weights_behind
from ..findings import Advice, Detection, Problem
from .analysis import MIN_EVENTS, MIN_ROWS, Analysis, Outcomes, Passed, span
from .fitting import correlation, mostly
from .history import NONE
from .rows import LossRows, by_pass, by_rollout, numbers_of
from .series import products_with, weights_of

# fmt: off
WRONG_SIGN = Problem(
    kind="direction", level="suspicion", title="WRONG SIGN",
    message="{site} leads to a loss that {effect}, in {count} batches.",
    advice=Advice("20_method", "One sign is wrong, so change only one. An optimizer makes the loss "
    "smaller, so the loss is minus what should grow. An advantage is the outcome minus the "
    "baseline."),
)
OUT_OF_REACH = Problem(
    kind="direction", level="fault", title="TARGETS OUT OF REACH",
    message="{site} passes the predicted value through `{op}`, so it cannot reach most of its "
    "targets, which were {targets}.",
    advice=Advice("20_method", "End a value network with a plain linear layer."),
)
NOT_ITS_ADVANTAGE = Problem(
    kind="misaligned", level="suspicion", title="ADVANTAGES OF OTHER ROWS",
    message="{site} gives advantages that are unrelated to how much each row's return exceeds its "
    "value, in {count} batches.",
    advice=Advice("15_shuffled_returns", "Index, shuffle and reshape the advantages in the same "
    "way as the observations and the actions."),
)
NO_LOGARITHM = Problem(
    kind="sampling", level="suspicion", title="A PROBABILITY WITHOUT ITS LOG",
    message="{site} puts the probability of a sampled action into the loss, and not its logarithm. "
    "So an unlikely action hardly learns, however good it is.",
    advice=Advice("01_a2c_no_grad", "Use `log_prob`, or take the `log` of the probability."),
)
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
)
RANGE_WITHOUT_ONE = Problem(
    kind="ppo-ratio", level="fault", title="A RATIO OF 1 IS CLIPPED",
    message="{site} clips a ratio of 1, although the policy has not moved.",
    advice=Advice("09_ppo_freed_graph", "Use `ratio.clamp(1 - clip, 1 + clip)`."),
)
RATIO_OF_ITSELF = Problem(
    kind="missing-stop-gradient", level="fault", title="GRADIENTS CANCEL",
    message="{site} subtracts a log-probability from itself, with both sides attached. Their "
    "gradients cancel exactly, so this term trains nothing.",
    advice=Advice("18_grpo_loss_and_kl", "Detach the old log-probability, as in `logp - "
    "logp.detach()`."),
)
ALL_ZERO = Problem(
    kind="no-update", level="suspicion", title="EVERY GRADIENT IS ZERO",
    message="Every gradient was exactly zero, in all {count} backward passes of this loss. {site} "
    "{does}.",
)
ZERO_WEIGHTS = Advice("18_grpo_loss_and_kl", "Print these weights. An advantage is zero if the "
    "rewards that it compares are equal, as in a group of one or with no sampling. If rewards are "
    "merely rare, start with an easier task.")
FLAT = Advice("20_method", "Print this line's inputs. A clamp, a ReLU or a squashing function is "
    "flat outside its range, and a tensor cancels against itself unless one side is detached.")
# fmt: on

ALIKE = 0.9  # a correlation that baselines, clipping and another discount leave standing
DISCOUNTS = (0.9, 0.99, 1.0)
RANGES = {
    "softmax": (0, 1),
    "sigmoid": (0, 1),
    "tanh": (-1, 1),
    "relu": (0, np.inf),
    "log_softmax": (-np.inf, 0),
}


def better_is_likelier(run: Analysis) -> Outcomes:
    verdicts = []
    for term in filter(run.learns_from_rewards, run.policies):
        score, loss = term[0].value, term[0].captured.backward.loss
        uses = walk([score], children_within(graph_of(loss)).__getitem__)
        if np.ndim(run.numbers.scores[score].slope) and not any(
            v.is_a(Op.LOG, Op.DIVIDE) for v in uses
        ):
            yield run.found(
                NO_LOGARITHM, next((v for v in uses if v.is_a(Op.MULTIPLY)), score).site, term[0]
            )
        for votes in map(list, (_against_the_critic(run, term), _against_the_rewards(run, term))):
            signs = np.array([sign for sign, _, _ in votes])
            if mostly(signs == 0, 2) and (factor := weights_of(votes[0][1])[0]):
                yield run.found(NOT_ITS_ADVANTAGE, factor.site, term[0], count=len(votes))
            if mostly(signs > 0, 2) or mostly(signs < 0, 2):
                verdicts.append(
                    (term[0], len(votes), *votes[int(np.argmax(signs == np.nanmedian(signs)))])
                )
                break
    is_right = {(row.captured, row.value.layer) for row, _, sign, *_ in verdicts if sign > 0}
    for row, count, sign, rows, outcomes in verdicts:
        if sign > 0:
            yield Passed("an action with a better outcome is made more likely")
        elif (row.captured, row.value.layer) not in is_right:  # as a ratio's old side is not
            yield wrong_sign(run, rows, outcomes, count)


def wrong_sign(run: Analysis, rows: LossRows, outcomes: Array, count: int) -> Detection:
    """Blame the advantage's subtraction if that is upside down, and otherwise the loss."""
    score, loss = rows[0].value, rows[0].captured.backward.loss
    site, places = sign_line(score, loss), [row.place for row in rows]
    factor = weights_of(rows)[0]
    if factor is None:  # each step has a score of its own, and they were joined
        factor, places = (
            next((f for _, f in products_with(score, loss) if f), None),
            [*range(len(rows))],
        )
    weights = np.zeros(0) if factor is None or factor.numbers is None else factor.numbers.ravel()
    if factor and len(weights) > max(places) and correlation(weights[places], outcomes) < 0:
        behind = through([factor], *REARRANGING, Op.DETACH, Op.DIVIDE, Op.SUBTRACT)
        differences = [v for v in behind if v.is_a(Op.SUBTRACT) and all(p.shape for p in v.parents)]
        site = differences[0].site if differences else site
    table = {"outcome": list(outcomes), "log-prob gradient": list(numbers_of(rows))}
    effect = "makes an action less likely the better its outcome was"
    return run.found(WRONG_SIGN, site, rows[0], table, effect=effect, count=count)


Vote = tuple[
    float, LossRows, Array
]  # a sign (0 if unrelated), and the rows and outcomes that show it


def _against_the_critic(run: Analysis, term: LossRows) -> Iterator[Vote]:
    """The outcome is how much better the critic's target was than its prediction."""
    for critic, sign in run.oriented_critics:
        surprises = {row.step: sign * (row.number - row.prediction) for row in reversed(critic)}
        for rollout in by_rollout(term) if critic[0].action is None else ():
            rows = [
                row for row in by_pass(rollout)[0] if row.step != NONE and row.step in surprises
            ]
            outcomes, pushes = np.array([surprises[row.step] for row in rows]), numbers_of(rows)
            likeness = correlation(outcomes, pushes)
            if len(rows) > MIN_EVENTS and abs(likeness) > ALIKE:
                yield np.sign(likeness), rows, outcomes
            elif len(rows) >= 2 * MIN_ROWS and not any(
                found.term is critic for found in run.bellmans
            ):
                # A one-step target may well be unlike an advantage, but a return cannot.
                yield (
                    np.nan if abs(likeness) * np.sqrt(len(rows)) > MIN_EVENTS else 0,
                    rows,
                    outcomes,
                )
            elif 0 < len(rows) <= MIN_EVENTS:  # too few to have been standardised
                yield np.sign(outcomes @ pushes), rows, outcomes


def _against_the_rewards(run: Analysis, term: LossRows) -> Iterator[Vote]:
    """The outcome is the discounted reward to come, or the whole episode's reward."""
    history = run.history
    totals = np.bincount(history.episode, history.reward)[history.episode]
    candidates = [totals, *(history.returns(discount) for discount in DISCOUNTS)]
    # With one reward and one length, an episode's rewards say nothing about its actions.
    if np.ptp(history.reward) == 0 and not history.terminated.any():
        return
    for rollout in by_rollout(term):
        first = by_pass(rollout)[0]
        if len(first) == 1:  # one update for each step
            first = list({row.step: row for row in rollout}.values())
        has_ended = history.episode[history.ended & (history.serial < first[0].captured.serial)]
        rows = [row for row in first if row.step != NONE]
        rows = [
            row
            for row, is_whole in zip(
                rows, np.isin(history.episode[[r.step for r in rows]], has_ended)
            )
            if is_whole
        ]
        if len(rows) <= MIN_EVENTS:
            continue
        steps, pushes = [row.step for row in rows], numbers_of(rows)
        outcomes = max(
            (one[steps] for one in candidates), key=lambda one: abs(correlation(one, pushes))
        )
        if np.allclose(
            pushes, pushes[0], rtol=1e-4
        ):  # one weight for one episode, with no baseline
            if any(
                np.allclose(abs(pushes) * n, abs(totals[steps]), rtol=1e-3) for n in (1, len(rows))
            ):
                yield np.sign(pushes[0] * totals[steps[0]]), rows, totals[steps]
        elif abs(likeness := correlation(outcomes, pushes)) > ALIKE:
            yield np.sign(likeness), rows, outcomes


def sign_line(start: Value, loss: Value) -> Site:
    """Return the line where the term is last negated, or else where it is finished."""
    children = children_within(graph_of(loss))
    path = sorted(walk([start], lambda value: children.get(value, ())[:1]), key=lambda v: v.serial)
    flips = [
        v
        for v in path
        if v.is_a(Op.NEGATE, Op.SUBTRACT_FROM) or (v.is_a(Op.SUBTRACT) and v.parents[0] not in path)
    ]
    if flips := [value for value in flips if not value.via]:
        return flips[-1].site
    last = start
    for value in path:
        if value.is_a(Op.JOIN) and last is not start:
            break
        if value.is_a(Op.MULTIPLY, Op.EXTREME):
            last = value
        elif (
            value.is_a(*REDUCING)
            and value.shape == ()
            and (last is not start or not start.via.startswith("Distribution"))
        ):
            return last.site if last is not start else value.site
        elif not value.is_a(*REARRANGING) and value.shape == () and last is not start:
            break
    return last.site


def critic_is_climbed(run: Analysis) -> Outcomes:
    """An actor that learns through a critic, as in DDPG and SAC, must raise its value."""
    signs: dict[Weight | None, int] = {
        term[0].value.layer: sign for term, sign in run.oriented_critics
    }
    votes = []
    for captured in run.passes:
        applied = captured.backward.applied
        for value, gradient in captured.gradients.items():
            is_output = value.is_a(*LAYERS) and value.layer in signs and value.batch is not None
            is_for_another = applied and value.layer not in applied
            if is_output and is_for_another and gradient.any() and gradient.shape[-1:] == (1,):
                push = captured.direction * np.sign(gradient[gradient != 0]).mean()
                votes.append((signs[value.layer] * push, captured, value))
    agreement = np.array([vote for vote, _, _ in votes])
    if mostly(agreement > ALIKE, 2):
        yield from _entropy_rises(run, votes[0][1], "Distribution.log_prob", -1)  # as in SAC
        yield Passed("the actor moves towards actions that the critic rates higher")
    elif mostly(agreement < -ALIKE, 2):
        _, captured, value = votes[0]
        site = sign_line(value, captured.backward.loss)
        effect = "moves every action towards a lower value from the critic"
        yield run.found(WRONG_SIGN, site, captured.backward, effect=effect, count=len(votes))


def values_approach_targets(run: Analysis) -> Outcomes:
    for term in run.predictions:
        agreement = np.array([(row.number - row.prediction) * row.push for row in term])
        last = walk(
            [term[0].value],
            lambda v: v.gradient_parents[:1] if v.is_a(*REARRANGING, Op.PICK) else (),
        )[-1]
        low, high = RANGES.get(last.op.name, (-np.inf, np.inf))
        targets = numbers_of(term)
        if ((targets < low - 0.01) | (targets > high + 0.01)).sum() > max(MIN_ROWS, len(term) / 2):
            yield run.found(
                OUT_OF_REACH,
                run.source.layer_line(last),
                term[0],
                op=last.op.name,
                targets=span(targets),
            )
        elif mostly(agreement > 0, MIN_ROWS):
            is_alone = not run.scored and term[0].table is not None and bool(run.critics)
            yield Passed("each value moves towards its target", is_main=is_alone)
        elif mostly(agreement < 0, MIN_ROWS) and term[0].state != NONE:
            site = sign_line(term[0].error or term[0].value, term[0].captured.backward.loss)
            effect = "moves every value away from its target"
            yield run.found(WRONG_SIGN, site, term[0], effect=effect, count=len(by_pass(term)))


def entropy_is_a_bonus(run: Analysis) -> Outcomes:
    for captured in run.passes[:MIN_EVENTS]:
        yield from _entropy_rises(run, captured, "Distribution.entropy", 1)


def _entropy_rises(run: Analysis, captured: CapturedPass, via: str, sign: int) -> Outcomes:
    """`via` is the method that gave the entropy or, if `sign` is -1, minus the entropy."""
    results = sorted((v for v in captured.gradients if v.via == via), key=lambda v: v.serial)
    if results and (sign * captured.direction * captured.gradients[results[-1]] < 0).all():
        effect = "lowers the entropy, so that the policy stops exploring"
        site = sign_line(results[-1], captured.backward.loss)
        yield run.found(WRONG_SIGN, site, captured.backward, effect=effect, count=len(run.passes))


def _clipped(run: Analysis) -> Iterator[tuple[CapturedPass, Value, Value]]:
    """Yield each `min` or `max` of a term and its clipped twin, with the ratio that is clipped."""
    for captured in reversed({seen.backward.key: seen for seen in reversed(run.passes)}.values()):
        for value in graph_of(*captured.backward.losses):
            if not (value.is_a(Op.EXTREME) and len(value.gradient_parents) == 2):
                continue
            for one, other in permutations(nearest_ancestors(side, 4) for side in value.parents):
                ratios = [v.parents[0] for v in one if v.is_a(Op.CLAMP) and v not in other]
                if (
                    ratios
                    and ratios[0] in other
                    and (ratios[0].is_a(Op.EXP) or _scores_behind(run, ratios[0]))
                ):
                    yield captured, value, ratios[0]


def _scores_behind(run: Analysis, ratio: Value) -> list[Value]:
    return [v for v in nearest_ancestors(ratio, MIN_ROWS) if v in run.numbers.scores]


def ratio_is_a_ratio(run: Analysis) -> Outcomes:
    """Its old side is a constant, it starts at 1, and it grows with the action's probability."""
    # An old side that is kept for later epochs is a stale graph, which has its own rule.
    has_failed = any(seen.backward.error for seen in run.training_passes)
    for seen in () if has_failed else run.training_passes:
        for found in seen.ratios:
            weights = weights_behind(found.new)
            if found.value.bounds == (1.0, 1.0) and weights_behind(found.old) == weights:
                yield run.found(
                    RATIO_OF_ITSELF, found.quotient.site, seen.backward, weights=weights
                )
    for captured, _, ratio in _clipped(run):
        by_ratio = captured.gradients.get(ratio)
        if by_ratio is None or ratio.numbers is None:
            continue
        ratios, is_reversed, tolerance = ratio.numbers.ravel()[by_ratio.ravel() != 0], False, 0.02
        if len(scores := _scores_behind(run, ratio)) == 1 and scores[0] in captured.gradients:
            score = run.numbers.scores[scores[0]]
            by_score = captured.gradients[score.value].reshape(len(score.actions), -1).mean(1)
            is_reversed = by_ratio.size == len(by_score) and by_score @ by_ratio.ravel() < 0
            is_reversed ^= bool(np.all(np.array(score.slope) < 0))  # as a cross-entropy's is
            tolerance = max(tolerance, score.tolerance)
        is_one = np.isclose(ratios, 1, atol=tolerance)
        # Another policy's data, or a running normalisation, moves every ratio, and rightly so.
        is_same_policy = any(p[0].is_first and not p[0].differs.any() for p in run.pairs)
        must_be_one = captured.last_change < 0 and (
            is_same_policy or np.mean(abs(ratios - 1) < 1e-5) > 0.2
        )
        if is_reversed or (must_be_one and (~is_one).sum() > MIN_EVENTS):
            site = (ratio.parents[0] if is_reversed and ratio.is_a(Op.EXP) else ratio).site
            what = (
                "falls when the action becomes more likely"
                if is_reversed
                else f"is {span(ratios)} before any step, and not 1"
            )
            yield run.found(NOT_A_RATIO, site, captured.backward, what=what)


def clipping_is_pessimistic(run: Analysis) -> Outcomes:
    for captured, extreme, ratio in _clipped(run):
        clamp = next(
            v
            for v in nearest_ancestors(extreme, MIN_ROWS)
            if v.is_a(Op.CLAMP) and ratio in v.parents
        )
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


def something_flows(run: Analysis) -> Outcomes:
    for captured in {seen.backward.key: seen for seen in reversed(run.passes)}.values():
        passes, live = run.numbers.nonzero_passes.get(captured.backward.key, (0, 0))
        if passes < 2 * MIN_EVENTS or live or _excused_as_no_reward_yet(run):
            continue
        gradients, site = captured.gradients, captured.backward.loss.site
        does, advice = "builds that loss", FLAT
        for value in graph_of(captured.backward.loss):  # find the first that passes nothing on
            reached = [gradients[p].any() for p in value.gradient_parents if p in gradients]
            if value in gradients and gradients[value].any() and reached and not any(reached):
                site, does = value.site, f"passes no gradient back through `{value.op.name}`"
                zeros = [p for p in value.parents if _is_zero(p) and not p.attached]
                if value.is_a(Op.MULTIPLY) and zeros:
                    site = [*filter(_is_zero, nearest_ancestors(zeros[0], 8))][-1].site
                    does, advice = "gives every row a weight of zero", ZERO_WEIGHTS
                break
        yield run.found(ALL_ZERO, site, captured.backward, advice=advice, does=does, count=passes)


def _excused_as_no_reward_yet(run: Analysis) -> bool:
    """With a sparse reward, correct code has nothing to learn from until it first succeeds."""
    return len(run.history) > 0 and not run.history.reward.any()


def _is_zero(value: Value) -> bool:
    return value.numbers is not None and not value.numbers.any()
