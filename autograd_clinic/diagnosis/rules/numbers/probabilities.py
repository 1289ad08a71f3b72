"""rollout-mismatch: the policy that learns is not the policy that played."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...facts.graph import Value
from ...facts.numbers import Actions
from ...facts.operations import ADDING, REARRANGING, REDUCING, Op
from ...facts.walks import ancestors, children_within, graph_of, nearest_ancestors, walk
from ..expressions import examples, weights_behind
from ..findings import Advice, Detection, Problem
from .analysis import Analysis, PassedCheck, span, written
from .pairing import Pairs
from .rows import by_pass, numbers_of


def _other_probability(cause: str, fix: str) -> Problem:
    message = (
        "{site} scores actions with other probabilities than {draw} drew them with, before any "
        "step has changed the policy. {count} of {total} differ, by a factor of up to {factor}."
    )
    title, advice = "NOT THE POLICY THAT PLAYED", Advice("19_stale_sampler", fix)
    return Problem("rollout-mismatch", "suspicion", title, f"{message} {cause}".strip(), advice)


ACTION_CHANGED = _other_probability(
    "The actions were changed after the draw, as by clipping.",
    "Store and score the action as it was drawn. Clip or scale only the environment's copy.",
)
DROPOUT_IS_ON = _other_probability(
    "Dropout is on at {where}.",
    "Switch dropout off on both sides, with `model.eval()` or a rate of 0.",
)
ONE_SIDED = _other_probability(
    "Only the {side} has what looks like a {step}, at {where}.",
    "Apply the same {step} when drawing and when scoring.",
)
TWO_NETWORKS = _other_probability(
    "Two networks with different weights are at work.",
    "Load the trained network's weights into the one that draws, before each rollout.",
)
OTHER_TOKENS = _other_probability(
    "",
    "Score each token with the logits of the position before it, and give the model the same "
    "prompt, padding and mask as when it drew.",
)
OTHER_DISTRIBUTION = _other_probability(
    "",
    "Give the network the same mode and recurrent state on both sides, and make the distribution "
    "from its output in the same way.",
)
# fmt: off
FIRST_RATIO = Problem(
    kind="rollout-mismatch", level="suspicion", title="FIRST RATIO IS NOT 1",
    message="{site} gives ratios of {ratios} before any step has changed the policy. Many are "
    "exactly 1, as all should be, but {count} of {total} are not.",
    advice=Advice("19_stale_sampler", "Store each action as it was drawn, with the log-probability "
    "of that very action. Clip only a copy."),
)
SAMPLER_NOT_SYNCED = Problem(
    kind="rollout-mismatch", level="suspicion", title="SYNC BRINGS OTHER WEIGHTS",
    message="{site} loads weights that are not the trained ones. Just after it, {count} of {total} "
    "actions drawn at {draw} had other probabilities than {score} gave, by a factor of up to "
    "{factor}.",
    advice=Advice("19_stale_sampler", "Load the weights that are trained, adapters included. "
    "`state_dict()` shares their memory, so load it before anything changes them back."),
)
RATIO_OF_ITSELF = Problem(
    kind="missing-stop-gradient", level="fault", title="GRADIENTS CANCEL",
    message="{site} subtracts a log-probability from itself, with both sides attached. Their "
    "gradients cancel exactly, so this term trains nothing.",
    advice=Advice("18_grpo_loss_and_kl", "Detach the old log-probability, as in `logp - "
    "logp.detach()`."),
)
LOG_RATIO_AS_PENALTY = Problem(
    kind="sampling", level="suspicion", title="PENALTY WITH NO PULL",
    message="{site} puts a plain log-ratio of sampled actions into the loss. Its value estimates "
    "the KL divergence, but the reference drops out of its gradient, which is zero on average.",
    advice=Advice("18_grpo_loss_and_kl", "With `d = ref_logp - logp`, use `ratio * (d.exp() - d - "
    "1)`, or `d.square() / 2`. Or detach the log-ratio, and subtract it from the reward."),
)
# fmt: on


PLAYED = "actions are scored with the probability that they were drawn with"
# Tokens are paired by their neighbours, which now and then match by chance.
FRACTION_OF_ACTIONS, FRACTION_OF_TOKENS = 0.02, 0.1


def other_probability(run: Analysis) -> Iterator[Detection | PassedCheck]:
    for passes in run.pairs:
        # A copy may lag on purpose, but not at the start, nor just after it was loaded.
        judged = [
            p
            for p in passes
            if p.is_one_network or p.rows[0].captured.last_change < 0 or _load_before(run, p)
        ]
        odd = [
            p
            for p in judged
            if p.differs.mean() > (FRACTION_OF_ACTIONS if p.has_states else FRACTION_OF_TOKENS)
        ]
        if sum(p.differs.sum() for p in odd) < 4 or len(odd) < len(judged) / 3:
            if judged and not odd:
                yield PassedCheck(PLAYED)
            continue
        first = odd[0]
        if _excused_by_importance_weights(first):
            continue
        gaps = abs(first.scored - first.drawn)
        shown = np.unique(-gaps, return_index=True)[1]  # the largest first, each once
        table = {
            "action": [first.rows[i].action for i in shown[:4]],
            "drawn with": list(np.exp(first.drawn[shown])),
            "scored with": list(np.exp(first.scored[shown])),
        }
        details: dict[str, Any] = {
            "count": first.differs.sum(),
            "total": len(gaps),
            "draw": first.sample.site,
            "factor": written(np.exp(min(gaps.max(), 80))),
        }
        problem, more = _cause(run, first)
        # If the two agreed at first, or differ in nothing but their weights, the load is at fault.
        is_in_the_weights = judged[0] is not first or problem is TWO_NETWORKS
        if is_in_the_weights and not first.is_one_network and (load := _load_before(run, first)):
            yield run.found(
                SAMPLER_NOT_SYNCED,
                load.site,
                first.rows[0],
                table,
                frozenset(),
                score=first.score.site,
                **details,
            )
        else:
            yield run.found(problem, first.score.site, first.rows[0], table, **details | more)


def _load_before(run: Analysis, pairs: Pairs) -> Value | None:
    """A whole copy into the network that drew, between the last step and the draw."""
    for sync in run.recording.syncs:
        is_between = pairs.rows[0].captured.last_change <= sync.value.serial <= pairs.sample.serial
        blends = sync.weight in {value.weight for value in nearest_ancestors(sync.value, 12)}
        is_whole = sync.with_itself or (sync.value.is_a(Op.OVERWRITE) and not blends)
        if is_between and is_whole and sync.weight is pairs.sample.value.layer:
            return sync.value
    return None


def _excused_by_importance_weights(pairs: Pairs) -> bool:
    """A constant factor of new over old probability, as in V-trace, makes up for the difference."""
    ratios = np.exp(pairs.scored - pairs.drawn)[pairs.differs][:8]
    for value in ancestors(*pairs.rows[0].captured.backward.losses):
        if (
            not value.attached
            and value.numbers is not None
            and value.is_a(Op.EXP, Op.DIVIDE, Op.DETACH, Op.REWRAP)
        ):
            numbers = value.numbers.reshape(-1, 1)
            if (
                np.isclose(numbers, ratios, rtol=1e-4).any(0).all()
                and np.isclose(numbers, ratios, rtol=1e-4).mean() < 0.5
            ):
                return True
    return False


def _cause(run: Analysis, pairs: Pairs) -> tuple[Problem, dict[str, Any]]:
    """What one side did, and the other did not."""
    taken = np.array([row.action for row in pairs.rows])
    if not np.allclose(
        taken, [sample.actions[index] for sample, index in pairs.sources], atol=1e-4
    ):
        return ACTION_CHANGED, {}
    example = next((d for d in run.numbers.samples if d.site is pairs.sample.site), pairs.sample)
    drawing, scoring = _steps_of(example), _steps_of(pairs.score)
    if dropout := drawing.get("dropout") or scoring.get("dropout"):
        return DROPOUT_IS_ON, {"where": dropout.site}
    for step in sorted(drawing.keys() ^ scoring.keys()):
        side, steps = ("draw", drawing) if step in drawing else ("score", scoring)
        return ONE_SIDED, {"side": side, "step": step, "where": steps[step].site}
    if not pairs.is_one_network:
        return TWO_NETWORKS, {}
    return OTHER_DISTRIBUTION if pairs.has_states else OTHER_TOKENS, {}


def _steps_of(side: Actions) -> dict[str, Value]:
    dropouts = [value for value in nearest_ancestors(side.value, 400) if value.is_a(Op.DROPOUT)]
    steps = {"dropout": dropouts[0]} if dropouts else {}
    for value in walk(
        [side.value],
        lambda v: (
            ()
            if v.is_a(Op.LAYER, Op.MATRIX_PRODUCT)
            else [p for p in v.parents if p.learned and p.is_float]
        ),
    ):
        if value.is_a(Op.DIVIDE, Op.MULTIPLY) and value.number not in (None, 1) and not value.via:
            steps["temperature"] = value
        elif value.is_a(Op.MASK) or value.op.name == "setitem":
            steps["mask"] = value
    return steps


def ratio_of_itself(run: Analysis) -> Iterator[Detection]:
    # An old side that is kept for later epochs is a stale graph, which has its own rule.
    if any(seen.backward.error for seen in run.training_passes):
        return
    for seen in run.training_passes:
        for ratio in seen.ratios:
            is_one = ratio.value.bounds == (1.0, 1.0)
            if (
                is_one
                and ratio.old.attached
                and weights_behind(ratio.old) == weights_behind(ratio.new)
            ):
                site, weights = ratio.quotient.site, weights_behind(ratio.new)
                yield run.found(RATIO_OF_ITSELF, site, seen.backward, weights=weights)


def first_ratio_partly_off(run: Analysis) -> Iterator[Detection]:
    """With draws made outside PyTorch, the code's own old probabilities still tell."""
    first = run.training_passes[0] if run.training_passes and not run.pairs else None
    for ratio in first.ratios if first and not first.backward.update else ():
        if first is None or ratio.value.numbers is None or ratio.old.attached:
            continue
        ratios = ratio.value.numbers.ravel()
        is_one, is_off = abs(ratios - 1) < 1e-5, abs(ratios - 1) > 0.02
        # Another policy's data, or a running normalisation, would move them all.
        if is_one.mean() > 0.2 and is_off.sum() >= 4 and (is_one | is_off).mean() > 0.8:
            table = {"row": list(np.flatnonzero(is_off)), "ratio": list(ratios[is_off])}
            yield run.found(
                FIRST_RATIO,
                ratio.value.site,
                first.backward,
                table,
                count=is_off.sum(),
                total=len(ratios),
                ratios=span(ratios),
            )


def log_ratio_as_penalty(run: Analysis) -> Iterator[Detection]:
    for term in run.scored:
        captured = term[0].captured
        weighs_by_reward = np.ptp(numbers_of(by_pass(term)[0])) > 0
        children = children_within(ancestors(*captured.backward.losses))
        for difference in examples(graph_of(*captured.backward.losses)) if weighs_by_reward else ():
            quotient = difference.parents[0] if difference.is_a(Op.LOG) else difference
            if not quotient.is_a(Op.DIVIDE if difference.is_a(Op.LOG) else Op.SUBTRACT):
                continue
            own, other = quotient.parents[0], quotient.parents[-1]
            own, other, sign = (own, other, 1) if own.attached else (other, own, -1)
            gradient = captured.gradients.get(difference)
            if other.attached or other.layer in (None, own.layer) or gradient is None:
                continue
            is_a_score = any(v in run.numbers.scores for v in nearest_ancestors(own, 8))
            uses = walk([other], lambda value: [c for c in children[value] if c.attached])  # noqa: B023
            is_linear = all(
                _is_linear(use) or use is difference or use is quotient for use in uses[1:]
            )
            if is_a_score and is_linear and gradient.any() and (sign * gradient >= 0).all():
                yield run.found(LOG_RATIO_AS_PENALTY, difference.site, term[0])


def _is_linear(value: Value) -> bool:
    is_scaling = value.is_a(Op.MULTIPLY, Op.DIVIDE) and len(value.gradient_parents) == 1
    return is_scaling or value.is_a(*ADDING, *REDUCING, *REARRANGING, Op.NEGATE, Op.MASK, Op.PICK)
