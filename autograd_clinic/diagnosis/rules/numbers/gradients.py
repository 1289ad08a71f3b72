"""Target to gradient: a better outcome makes its action more likely, or its value higher."""

from collections.abc import Iterator

import numpy as np

from ...facts.graph import Array, Value
from ...facts.numbers import CapturedPass
from ...facts.operations import LAYERS, REARRANGING, REDUCING, Op
from ...facts.sites import Site
from ...facts.walks import children_within, graph_of, nearest_ancestors, walk
from .. import lines
from ..expressions import through, weights_behind
from ..findings import Advice, Detection, Problem
from ..kinds import Rank
from .analysis import MIN_EVENTS, MIN_ROWS, Analysis, Outcomes, Passed
from .fitting import ALIKE, correlation, mostly
from .history import NONE
from .rows import LossRows
from .series import products_with, weights_of
from .targets import NEGATED_REWARD

# fmt: off
WRONG_SIGN = Problem(
    kind="direction", level="suspicion", title="WRONG SIGN",
    message="{site} leads to a loss that {effect}, in {count} batches.",
    advice=Advice("20_method", "One sign is wrong, so change only one. An optimizer makes the loss "
    "smaller, so the loss is minus what should grow. An advantage is the outcome minus the "
    "baseline."), follows_from=("missing-stop-gradient", "broadcast", "sampling"),
)
OUT_OF_REACH = Problem(
    kind="direction", level="fault", title="TARGETS OUT OF REACH",
    message="{site} passes the predicted value through `{op}`, so it cannot reach most of its "
    "targets, which were {targets}.",
    advice=Advice("20_method", "End a value network with a plain linear layer."),
    rank=Rank.WRONG_FORMULA,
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
NO_TARGET = Problem(
    kind="direction", level="suspicion", title="A VALUE WITH NO TARGET",
    message="{site} pushes every value the same way and equally hard, whatever its target, in "
    "all {count} rows. So the values grow without limit.",
    advice=Advice("20_method", "Square the error, as in `F.mse_loss(value, target)`."),
    rank=Rank.WRONG_FORMULA,
)
SAME_WEIGHT = Problem(
    kind="returns", level="suspicion", title="EVERY ACTION COUNTS THE SAME",
    message="{site} leads to the same weight for all {count} actions, in long and in short "
    "episodes. So no action is favoured over another.",
    advice=Advice("15_shuffled_returns", "Weigh each action by its return: going backwards, "
    "`total = reward + gamma * total`. The reward of its own step is not enough."),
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

DISCOUNTS = (0.9, 0.99, 1.0)
RANGES = {"softmax": (0, 1), "sigmoid": (0, 1), "tanh": (-1, 1), "relu": (0, np.inf)}
# A sign (0 if unrelated, NaN if unclear), and the rows and outcomes that show it.
Vote = tuple[float, LossRows, Array]


def better_is_likelier(run: Analysis) -> Outcomes:
    verdicts = []
    for term in (term for term in run.policies if term.learns_from_rewards):
        score, loss = term[0].value, term[0].loss
        uses = walk([score], children_within(graph_of(loss)).__getitem__)
        is_a_probability = np.ndim(run.numbers.scores[score].slope) > 0
        if is_a_probability and not any(use.is_a(Op.LOG, Op.DIVIDE) for use in uses):
            product = next((use for use in uses if use.is_a(Op.MULTIPLY)), score)
            yield run.found(NO_LOGARITHM, product.site, term)
        for vote in (_against_the_critic, _against_the_rewards, _by_the_formula):
            votes = list(vote(run, term))
            signs = np.array([sign for sign, _, _ in votes])
            if mostly(signs == 0, 2) and (factor := weights_of(votes[0][1])[0]):
                yield run.found(NOT_ITS_ADVANTAGE, factor.site, term, count=len(votes))
            if mostly(signs > 0, 2) or mostly(signs < 0, 2):
                typical = votes[int(np.argmax(signs == np.nanmedian(signs)))]
                verdicts.append((term[0], len(votes), *typical))
                break
    is_right = {(row.captured, row.value.layer) for row, _, sign, *_ in verdicts if sign > 0}
    for row, count, sign, rows, outcomes in verdicts:
        if sign > 0:
            yield Passed("an action with a better outcome is made more likely")
        elif (row.captured, row.value.layer) not in is_right:  # as a ratio's old side is not
            yield wrong_sign(run, rows, outcomes, count)


def wrong_sign(run: Analysis, rows: LossRows, outcomes: Array, count: int) -> Detection:
    """Blame the advantage's subtraction if that is upside down, and otherwise the loss."""
    score, loss = rows[0].value, rows[0].loss
    site, places = sign_line(score, loss), [row.place for row in rows]
    factor = weights_of(rows)[0]
    if factor is None:  # each step has a score of its own, and they were joined
        factor = next((f for _, f in products_with(score, loss) if f), None)
        places = list(range(len(rows)))
    weights = np.zeros(0) if factor is None or factor.numbers is None else factor.numbers.ravel()
    if factor and len(weights) > max(places) and correlation(weights[places], outcomes) < 0:
        behind = through([factor], *REARRANGING, Op.DETACH, Op.DIVIDE, Op.SUBTRACT)
        differences = [v for v in behind if v.is_a(Op.SUBTRACT) and all(p.shape for p in v.parents)]
        site = differences[0].site if differences else site
    site = lines.negated_reward(run.source) or site
    table = {"outcome": outcomes, "log-prob gradient": rows.column("number")}
    effect = "makes an action less likely the better its outcome was"
    return run.found(WRONG_SIGN, site, rows, table, effect=effect, count=count)


def _against_the_critic(run: Analysis, term: LossRows) -> Iterator[Vote]:
    """The outcome is how much better the critic's target was than its prediction."""
    for critic, sign in run.oriented_critics:
        surprises = {row.step: sign * (row.number - row.prediction) for row in reversed(critic)}
        for rollout in term.by_rollout() if critic[0].action is None else ():
            rows = LossRows(
                r for r in rollout.by_pass()[0] if r.step != NONE and r.step in surprises
            )
            outcomes = np.array([surprises[row.step] for row in rows])
            pushes = rows.column("number")
            likeness = correlation(outcomes, pushes)
            if len(rows) > MIN_EVENTS and abs(likeness) > ALIKE:
                yield np.sign(likeness), rows, outcomes
            elif len(rows) >= 2 * MIN_ROWS and all(f.term is not critic for f in run.bellmans):
                # A one-step target may well be unlike an advantage, but a return cannot.
                is_related = abs(likeness) * np.sqrt(len(rows)) > MIN_EVENTS
                yield np.nan if is_related else 0, rows, outcomes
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
    for rollout in term.by_rollout():
        first = rollout.by_pass()[0]
        if len(first) == 1:  # one update for each step
            first = LossRows({row.step: row for row in rollout}.values())
        has_ended = history.episode[history.ended & (history.serial < first[0].captured.serial)]
        steps = first.column("step")
        rows = first.where((steps != NONE) & np.isin(history.episode[steps], has_ended))
        if len(rows) <= MIN_EVENTS:
            continue
        steps, pushes = rows.column("step"), rows.column("number")
        outcomes = max((x[steps] for x in candidates), key=lambda x: abs(correlation(x, pushes)))
        if np.allclose(pushes, pushes[0], rtol=1e-4):  # one weight for one episode, and no baseline
            total = totals[steps[0]]
            if np.isclose(abs(pushes[0]) * np.array([1, len(rows)]), abs(total), rtol=1e-3).any():
                yield np.sign(pushes[0] * total), rows, totals[steps]
        elif abs(likeness := correlation(outcomes, pushes)) > ALIKE:
            yield np.sign(likeness), rows, outcomes


def _by_the_formula(run: Analysis, term: LossRows) -> Iterator[Vote]:
    """Where the weights follow a recursion exactly, the reward's slope in it gives the sign."""
    for series, recursion in (one for rollouts in run.series for one in rollouts):
        if recursion and recursion.slope(1) and series.rows[0] in term:
            yield np.sign(recursion.slope(1)), series.rows, run.history.reward[series.steps]


def sign_line(start: Value, loss: Value) -> Site:
    """Return the line where the term is last negated, or else where it is finished."""
    children = children_within(graph_of(loss))
    path = sorted(walk([start], lambda value: children.get(value, ())[:1]), key=lambda v: v.serial)
    for value in reversed(path):
        is_subtracted = value.is_a(Op.SUBTRACT) and value.parents[0] not in path
        if (is_subtracted or value.is_a(Op.NEGATE, Op.SUBTRACT_FROM)) and not value.via:
            return value.site
    last = start
    for value in path:
        if value.is_a(Op.JOIN) and last is not start:
            break
        if value.is_a(Op.MULTIPLY, Op.EXTREME):
            last = value
        elif value.shape == () and last is not start and not value.is_a(*REARRANGING):
            break
        elif (
            value.shape == () and value.is_a(*REDUCING) and not start.via.startswith("Distribution")
        ):
            return value.site
    return last.site


def critic_is_climbed(run: Analysis) -> Outcomes:
    """An actor that learns through a critic, as in DDPG and SAC, must raise its value."""
    signs, votes = {term[0].value.layer: sign for term, sign in run.oriented_critics}, []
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
        if signs[value.layer] < 0 and (minus := lines.negated_reward(run.source)):
            yield run.found(NEGATED_REWARD, minus, captured.backward)
        site = sign_line(value, captured.backward.loss)
        effect = "moves every action towards a lower value from the critic"
        yield run.found(WRONG_SIGN, site, captured.backward, effect=effect, count=len(votes))


def values_approach_targets(run: Analysis) -> Outcomes:
    for term in run.predictions:
        agreement = np.array([(row.number - row.prediction) * row.push for row in term])
        last = through([term[0].value], *REARRANGING, Op.PICK)[-1]
        low, high = RANGES.get(last.op.name, (-np.inf, np.inf))
        targets = term.column("number")
        if ((targets < low - 0.01) | (targets > high + 0.01)).sum() > max(MIN_ROWS, len(term) / 2):
            site = lines.layer(run.source, last)
            yield run.found(OUT_OF_REACH, site, term, op=last.op.name, targets=targets)
        elif mostly(agreement > 0, MIN_ROWS):
            is_alone = not run.scored and term[0].table is not None and bool(run.critics)
            yield Passed("each value moves towards its target", is_main=is_alone)
        elif mostly(agreement < 0, MIN_ROWS) and term[0].state != NONE:
            site = sign_line(term[0].error or term[0].value, term[0].loss)
            effect = "moves every value away from its target"
            yield run.found(WRONG_SIGN, site, term, effect=effect, count=len(term.by_pass()))


def values_have_targets(run: Analysis) -> Outcomes:
    """A critic's own loss pulls each value by its own error, and so not all alike."""
    for captured in run.passes[:MIN_EVENTS] if run.policies and not run.predictions else ():
        outputs = [v for v in captured.gradients if v.is_a(*LAYERS) and v.shape[-1:] == (1,)]
        for layer in captured.backward.applied.intersection(value.layer for value in outputs):
            own = [value for value in outputs if value.layer is layer]
            pulls = np.concatenate([captured.gradients[value].ravel() for value in own])
            if len(pulls) > MIN_EVENTS and pulls.any() and not np.ptp(pulls):
                loss = captured.backward.loss
                means = [value for value in graph_of(loss) if value.is_a(*REDUCING)]
                means = [mean for mean in means if weights_behind(mean) <= weights_behind(*own)]
                site = (means[0] if means else loss).site
                yield run.found(NO_TARGET, site, captured.backward, count=len(pulls))


def outcomes_count(run: Analysis) -> Outcomes:
    """A loss on all of the policy's own actions weighs them differently."""
    for term in (term for term in run.policies if run.pairs and not term.learns_from_rewards):
        steps = set(term.column("step")) - {NONE}
        is_whole = len(steps) >= 2 * MIN_ROWS and mostly(np.isin(range(max(steps)), list(steps)))
        products = [product for product, _ in products_with(term[0].value, term[0].loss)]
        if is_whole and products and len(run.scored) == 1 and run.history.terminated.any():
            recursion = lines.discounting(run.source)
            yield run.found(SAME_WEIGHT, recursion or products[0].site, term, count=len(steps))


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
