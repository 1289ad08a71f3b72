"""direction: the code seeks less reward, where it should seek more."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...facts.graph import Array, NetworkInput, Value, Weight
from ...facts.operations import LAYERS, REARRANGING, REDUCING, Op
from ...facts.sites import Site
from ...facts.walks import children_within, graph_of, walk
from ..findings import Advice, Detection, Problem
from .analysis import Analysis, PassedCheck
from .bellman import Bellman, arithmetic_behind, target_of
from .episode_ends import target_line
from .fitting import correlation, mostly
from .history import NONE
from .returns import reward_sign
from .rows import LossRows, by_pass, by_rollout, grouped, numbers_of


def _wrong_sign(evidence: str) -> Problem:
    message = "{site} builds a loss that makes the policy worse. " + evidence
    fix = "An optimizer makes the loss smaller, so it must be minus what should grow. Negate it."
    return Problem("direction", "suspicion", "WRONG SIGN", message, Advice("20_method", fix))


AGAINST_THE_ADVANTAGE = _wrong_sign(
    "In {count} rows, an action that did better than the critic expected was made less likely, or "
    "a worse one more likely."
)
AGAINST_THE_RETURN = _wrong_sign(
    "In {count} batches, the more reward an action led to, the harder it was pushed down."
)
AGAINST_THE_CRITIC = _wrong_sign(
    "In {count} batches, it moved every action towards a worse verdict from the critic."
)
# fmt: off
WORST_ACTION = Problem(
    kind="direction", level="suspicion", title="ACTS ON THE WORST ACTION",
    message="{site} acts on the action that the network thinks worst. {count} of {total} actions "
    "had the {worst} value and {others} the {best}, while training makes the {best} the best.",
    advice=Advice("20_method", "Choose the action with `arg{right}`."),
)
WORST_IN_TARGET = Problem(
    kind="direction", level="suspicion", title="TARGET OF THE WORST ACTION",
    message="{site} builds targets from the {worst} value of the next state, in {count} rows, "
    "while the agent acts on the {best}.",
    advice=Advice("20_method", "Take the `{right}` over the next state's actions."),
)
# fmt: on


SIGN = "the policy is pushed towards more reward"
BEST = "the agent acts on the best action"
MIN_ROWS = 20
_NAMES = {1: ("largest", "max"), -1: ("smallest", "min")}


class SignCheck(NamedTuple):
    sign: int  # 1 if the policy is pushed the right way
    problem: Problem
    cases: int
    table: dict[str, list]


def _orientation(run: Analysis, found: Bellman) -> int:
    """1 if the critic counts reward, -1 if it counts cost, and 0 if it cannot tell."""
    rewards = run.history.agreed(run.history.reward, found.steps)
    rows = found.goes_on & np.isfinite(rewards)
    given, used = rewards[rows], found.plain[rows]
    if not rows.any():
        return 0
    if np.ptp(given) > 0:
        likeness = correlation(given, used)
        return int(np.sign(likeness)) if abs(likeness) > 0.9 else 0
    is_constant = np.ptp(used) <= found.fit.tolerance < abs(used[0])
    return int(np.sign(given[0] * used[0])) if is_constant else 0


def _critics(run: Analysis) -> list[tuple[LossRows, int]]:
    critics = [(found.term, _orientation(run, found)) for found in run.bellmans]
    for rollouts in run.series:
        signs = {reward_sign(series, recursion) for series, recursion in rollouts if recursion} - {
            0
        }
        if rollouts[0][0].is_target and len(signs) == 1:
            critics.append(([row for series, _ in rollouts for row in series.rows], signs.pop()))
    return [(term, sign) for term, sign in critics if sign]


def policy_sign(run: Analysis) -> Iterator[Detection | PassedCheck]:
    judges = (_against_the_critic, _against_returns, _against_totals)
    verdicts = [
        (term, verdict)
        for term in run.policies
        if (verdict := next(filter(None, (judge(run, term) for judge in judges)), None))
    ]
    pushed_up = {(t[0].captured, t[0].value.layer) for t, verdict in verdicts if verdict.sign > 0}
    for term, verdict in verdicts:
        if verdict.sign > 0:
            yield PassedCheck(SIGN)
        elif (term[0].captured, term[0].value.layer) not in pushed_up:  # as a ratio's old side is
            site = _sign_line(term[0].value, term[0].captured.backward.loss)
            yield run.found(verdict.problem, site, term[0], verdict.table, count=verdict.cases)


def _against_the_critic(run: Analysis, term: LossRows) -> SignCheck | None:
    for critic, sign in _critics(run):
        if critic[0].action is not None:
            continue
        surprises = {row.step: sign * (row.number - row.prediction) for row in reversed(critic)}
        pairs = []
        for rollout in by_rollout(term):
            rows = [
                row for row in by_pass(rollout)[0] if row.step != NONE and row.step in surprises
            ]
            both = np.array([(surprises[row.step], row.number) for row in rows]).reshape(-1, 2)
            pairs.append(both - both.mean(0) if len(rows) >= 4 else both)  # it may be standardised
        surprise, log_prob_grad = np.vstack(pairs).T
        for verdict in (1, -1):
            if mostly(verdict * surprise * log_prob_grad > 0, MIN_ROWS):
                table = {
                    "advantage": list(surprise),
                    "the action is made": _directions(log_prob_grad),
                }
                count = int((verdict * surprise * log_prob_grad > 0).sum())
                return SignCheck(verdict, AGAINST_THE_ADVANTAGE, count, table)
    return None


def _against_returns(run: Analysis, term: LossRows) -> SignCheck | None:
    for rollouts in run.series:
        if rollouts[0][0].rows[0] not in term:
            continue
        found = [
            (series, reward_sign(series, recursion)) for series, recursion in rollouts if recursion
        ]
        signs = np.array([sign for _, sign in found if sign])
        for verdict in (1, -1):
            if mostly(signs == verdict, 2):
                series, history = found[0][0], run.history
                steps = np.sort(
                    series.steps[history.episode[series.steps] == history.episode[series.steps[0]]]
                )
                to_come = np.cumsum(history.reward[steps][::-1])[::-1]
                shown = np.unique([0, len(steps) // 2, len(steps) - 1])
                table = {
                    "reward to come": list(to_come[shown]),
                    "push on the action": list(series.at(steps[shown])),
                }
                return SignCheck(verdict, AGAINST_THE_RETURN, len(signs), table)
    return None


def _against_totals(run: Analysis, term: LossRows) -> SignCheck | None:
    """For one weight an episode, or a reward that comes only at the end."""
    history = run.history
    totals = np.bincount(history.episode, history.reward)
    signs: list[float] = []
    shown: list[tuple[float, float]] = []
    for rollout in by_rollout(term):
        rows = [row for row in by_pass(rollout)[0] if row.step != NONE]
        lasts = [row for row in rows if history.ended[row.step]]
        total, log_prob_grad = (
            totals[history.episode[[row.step for row in lasts]]],
            numbers_of(lasts),
        )
        episodes = grouped(rows, history.episode[[row.step for row in rows]].tolist())
        is_flat = all(
            np.ptp(log_prob_grads) <= 1e-4 * abs(log_prob_grads).max()
            for log_prob_grads in map(numbers_of, episodes)
        )
        if not lasts or not (
            is_flat or np.allclose(total, history.reward[[row.step for row in lasts]])
        ):
            continue
        shown += zip(total, log_prob_grad)
        if len(lasts) >= 4 and abs(likeness := correlation(total, log_prob_grad)) > 0.95:
            signs.append(np.sign(likeness))
        elif any(
            np.allclose(abs(log_prob_grad) * count, abs(total), rtol=1e-3)
            for count in (1, len(rows), len(lasts))
        ):
            signs.append(np.sign(log_prob_grad[0] * total[0]))
    for verdict in (1, -1):
        if mostly(np.array(signs) == verdict, 3):
            earned, log_prob_grads = map(list, zip(*shown))
            table = {"episode's reward": earned, "push on its actions": log_prob_grads}
            return SignCheck(verdict, AGAINST_THE_RETURN, len(signs), table)
    return None


def _directions(log_prob_grads: Array) -> list[str]:
    return [
        "more likely" if log_prob_grad > 0 else "less likely"
        for log_prob_grad in log_prob_grads[:8]
    ]


def _sign_line(start: Value, loss: Value) -> Site:
    """Where the term is last negated, or else where it is finished."""
    children = children_within(graph_of(loss))
    path = sorted(
        walk([start], lambda value: children.get(value, ())[:1]), key=lambda value: value.serial
    )
    flips = [
        v
        for v in path
        if not v.via
        and (
            v.is_a(Op.NEGATE, Op.SUBTRACT_FROM)
            or (v.is_a(Op.SUBTRACT) and v.parents[0] not in path)
        )
    ]
    if flips:
        return flips[-1].site
    last = start
    for value in path:
        if value.is_a(Op.JOIN) and last is not start:
            break
        if value.is_a(Op.MULTIPLY, Op.EXTREME):
            last = value
        elif value.is_a(*REDUCING) and value.shape == () and (last is not start or not start.via):
            return last.site if last is not start else value.site
        elif not value.is_a(*REARRANGING) and value.shape == () and last is not start:
            break
    return last.site


def critic_pushed_down(run: Analysis) -> Iterator[Detection | PassedCheck]:
    """An actor that learns through a critic, as in DDPG and SAC, must climb it."""
    signs: dict[Weight | None, int] = {term[0].value.layer: sign for term, sign in _critics(run)}
    votes = []
    for captured in run.passes:
        for value, gradient in captured.gradients.items():
            is_output = value.is_a(*LAYERS) and value.layer in signs and value.batch is not None
            is_for_another = (
                captured.backward.applied and value.layer not in captured.backward.applied
            )
            if is_output and is_for_another and gradient.any() and gradient.shape[-1:] == (1,):
                votes.append(
                    (-signs[value.layer] * np.sign(gradient[gradient != 0]).mean(), captured, value)
                )
    agreement = np.array([vote for vote, _, _ in votes])
    if mostly(agreement > 0.9, 2):
        yield PassedCheck(SIGN)
    elif mostly(agreement < -0.9, 2):
        _, captured, value = votes[0]
        yield run.found(
            AGAINST_THE_CRITIC,
            _sign_line(value, captured.backward.loss),
            captured.backward,
            count=len(votes),
        )


def worst_action(run: Analysis) -> Iterator[Detection | PassedCheck]:
    history = run.history
    for found in run.bellmans:
        table, sign = found.term[0].table, _orientation(run, found)
        if table is None or not sign or table.shape[-1] != history.choices:
            continue
        credited = history.agreed(history.action[:, 0], found.steps)
        if not mostly(
            np.array(
                [
                    row.action is not None and row.action[0] == a
                    for row, a in zip(found.term, credited)
                    if a == a
                ]
            )
        ):
            continue
        if not (acted := list(_tables_when_acting(run, table))):
            continue
        worth = sign * np.vstack([numbers for _, _, numbers in acted])
        taken = history.action[np.concatenate([steps for steps, _, _ in acted]), 0]
        on_best, on_worst = taken == worth.argmax(1), taken == worth.argmin(1)
        lead = (on_best.sum() - on_worst.sum()) / np.sqrt(max(1, on_best.sum() + on_worst.sum()))
        (best, right), (worst, wrong) = _NAMES[sign], _NAMES[-sign]
        words: dict[str, Any] = {"best": best, "worst": worst, "right": right}
        # If both take the same side, the environment's "reward" may simply be a cost.
        is_known = found.leads_there & np.isfinite(found.bootstrap.numbers)
        is_extreme = found.goes_on[is_known & ~found.stops].mean() > 0.98
        side = found.bootstrap.extreme if is_extreme else ""  # SARSA's is only mostly so
        if lead < -4 and side != wrong:
            shown = {"values": list(sign * worth[on_worst]), "action taken": list(taken[on_worst])}
            yield run.found(
                WORST_ACTION,
                _choosing_line(run, acted[0][1]),
                found.term[0],
                shown,
                count=on_worst.sum(),
                others=on_best.sum(),
                total=len(taken),
                **words,
            )
        elif lead > 4 and side == wrong:
            row = found.term[0]
            target = row.error and target_of(row.error, row.value)
            behind = arithmetic_behind(target) if target else []
            lines = [value.site for value in behind if value.is_a(Op.EXTREME)]
            lines += [r.site for r in found.bootstrap.batch.outputs if r.op.family is Op.EXTREME]
            shown = {
                "next state's values": list(found.bootstrap.reading.numbers),
                "target used": list(getattr(found.bootstrap.reading.numbers, wrong)(1)),
            }
            yield run.found(
                WORST_IN_TARGET,
                lines[0] if lines else target_line(run, found.term, found.goes_on),
                found.term[0],
                shown,
                count=found.goes_on.sum(),
                **words,
            )
        elif lead > 4:
            yield PassedCheck(BEST)


def _tables_when_acting(run: Analysis, table: Value) -> Iterator[tuple[Array, NetworkInput, Array]]:
    """The steps of a call, and what the network that is trained made of their observations."""
    history = run.history
    for call, batches in run.matcher.acting.items():
        steps = history.steps_of(call)
        for batch in batches:
            # The layer's own output, before any line of the user's could negate it.
            outputs = [
                r
                for r in batch.outputs
                if r.layer is table.layer and r.numbers.shape[1] == history.choices
            ]
            same = [
                r
                for r in batch.outputs
                if r.site.place == table.site.place
                and r.op is table.op
                and r.numbers.shape[1] == history.choices
            ]
            if (outputs := same[-1:] or outputs) and (
                run.matcher.states(batch) == history.state[steps]
            ).all():
                yield steps, batch, outputs[0].numbers
                break


def _choosing_line(run: Analysis, batch: NetworkInput) -> Site:
    choices = [r for r in batch.outputs if r.op.family is Op.EXTREME or r.op.name.startswith("arg")]
    line = run.line_of(batch)
    return choices[-1].site if choices else run.source.choice_after(line) or line
