"""rollout-mismatch: the policy that learns is not the policy that played."""

from collections.abc import Iterator

import numpy as np

from autograd_clinic.facts.numbers import Actions
from autograd_clinic.facts.operations import ADDING, REARRANGING, REDUCING, Op
from autograd_clinic.facts.recording import Value
from autograd_clinic.facts.walks import (
    ancestors,
    children_within,
    graph_of,
    nearest_ancestors,
    walk,
)
from autograd_clinic.rules.expressions import trained_by
from autograd_clinic.rules.findings import Observation
from autograd_clinic.rules.numbers import kinds
from autograd_clinic.rules.numbers.pairing import Pairs
from autograd_clinic.rules.numbers.study import Held, Study, written
from autograd_clinic.rules.roles import is_log_probability

PLAYED = "actions are scored with the probability that they were drawn with"
_BOTH_SIDES = "Apply the same {} when drawing and when scoring."


def other_probability(study: Study) -> Iterator[Observation | Held]:
    for passes in study.pairs:
        # A copy may lag on purpose, but not at the start, nor just after it was loaded.
        judged = [
            p
            for p in passes
            if p.is_one_network or p.rows[0].during.last_change < 0 or _load_before(study, p)
        ]
        odd = [
            p
            for p in judged
            if p.differs.mean() > (0.02 if p.score.look and not p.score.look.is_index else 0.1)
        ]
        if sum(p.differs.sum() for p in odd) < 4 or len(odd) < len(judged) / 3:
            yield from [Held(PLAYED)] * (bool(judged) and not odd)
            continue
        first = odd[0]
        if _excused_by_importance_weights(first):
            continue
        gaps = abs(first.scored - first.drawn)
        shown = np.argsort(-gaps)
        table = {
            "action": [first.rows[i].action for i in shown[:4]],
            "drawn with": list(np.exp(first.drawn[shown])),
            "scored with": list(np.exp(first.scored[shown])),
        }
        details = {
            "count": first.differs.sum(),
            "total": len(gaps),
            "draw": first.draw.site,
            "factor": written(np.exp(min(gaps.max(), 80))),
        }
        if (
            not first.is_one_network
            and judged[0] is not first
            and (load := _load_before(study, first))
        ):
            yield study.found(
                kinds.SAMPLER_NOT_SYNCED,
                load.site,
                first.rows[0],
                table,
                frozenset(),
                score=first.score.site,
                **details,
            )
        else:
            cause, remedy = _cause(study, first)
            yield study.found(
                kinds.OTHER_PROBABILITY,
                first.score.site,
                first.rows[0],
                table,
                frozenset(),
                cause=f" {cause}" * bool(cause),
                remedy=remedy,
                **details,
            )


def _load_before(study: Study, pairs: Pairs) -> Value | None:
    """A whole copy into the network that drew, between the last step and the draw."""
    for sync in study.recording.syncs:
        is_between = pairs.rows[0].during.last_change <= sync.value.serial <= pairs.draw.serial
        blends = sync.weight in {value.weight for value in nearest_ancestors(sync.value, 12)}
        is_whole = sync.with_itself or (sync.value.is_a(Op.OVERWRITE) and not blends)
        if is_between and is_whole and sync.weight is pairs.draw.value.layer:
            return sync.value
    return None


def _excused_by_importance_weights(pairs: Pairs) -> bool:
    """A constant factor of new over old probability, as in V-trace, makes up for the difference."""
    ratios = np.exp(pairs.scored - pairs.drawn)[pairs.differs][:8]
    for value in ancestors(*pairs.rows[0].during.backward.losses):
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


def _cause(study: Study, pairs: Pairs) -> tuple[str, str]:
    """What one side did and the other did not, and how to mend that."""
    taken = np.array([row.action for row in pairs.rows])
    if not np.allclose(taken, [draw.actions[index] for draw, index in pairs.sources], atol=1e-4):
        return (
            "The actions were changed after the draw, as by clipping.",
            "Store and score the action as it was drawn. Clip or scale only the copy that goes to the environment.",
        )
    example = next((d for d in study.numbers.draws if d.site is pairs.draw.site), pairs.draw)
    drawing, scoring = _steps_of(example), _steps_of(pairs.score)
    if dropout := drawing.get("dropout") or scoring.get("dropout"):
        return (
            f"Dropout is on at {dropout.site}.",
            "Switch dropout off on both sides, with `model.eval()` or a rate of 0.",
        )
    for step in ("temperature", "mask"):
        if (step in drawing) != (step in scoring):
            side, value = ("draw", drawing[step]) if step in drawing else ("score", scoring[step])
            return (
                f"Only the {side} has what looks like a {step}, at {value.site}.",
                _BOTH_SIDES.format(step),
            )
    if not pairs.is_one_network:
        return (
            "Two networks with different weights are at work.",
            "Load the trained network's weights into the one that draws, before each rollout.",
        )
    if pairs.score.look is None or pairs.score.look.is_index:
        return (
            "",
            "Score each token with the logits of the position before it, and give the model the same prompt, padding and mask as when it drew.",
        )
    return (
        "",
        "Give the network the same mode and recurrent state on both sides, and make the distribution from its output in the same way.",
    )


def _steps_of(side: Actions) -> dict[str, Value]:
    steps = {"dropout": v for v in nearest_ancestors(side.value, 400) if v.is_a(Op.DROPOUT)}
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


def ratio_of_itself(study: Study) -> Iterator[Observation]:
    for seen in study.run.training:
        for ratio in seen.ratios:
            is_one = ratio.value.bounds == (1.0, 1.0)
            if is_one and ratio.old.attached and trained_by(ratio.old) == trained_by(ratio.new):
                yield study.found(
                    kinds.RATIO_OF_ITSELF,
                    ratio.quotient.site,
                    seen.backward,
                    weights=trained_by(ratio.new),
                )


def log_ratio_as_penalty(study: Study) -> Iterator[Observation]:
    for passes in study.pairs:
        row = passes[0].rows[0]
        graph = graph_of(*row.during.backward.losses)
        children = children_within(ancestors(*row.during.backward.losses))
        for difference in graph:
            if not (difference.is_a(Op.SUBTRACT) and len(difference.parents) == 2):
                continue
            own, other = sorted(difference.parents, key=lambda side: not side.attached)
            is_a_reference = not other.attached and other.layer not in (None, own.layer)
            gradient = row.during.gradients.get(difference)
            if not (is_a_reference and is_log_probability(own)) or gradient is None:
                continue
            is_a_penalty = (
                gradient.any()
                and (gradient * (1 if own is difference.parents[0] else -1) >= 0).all()
            )
            uses = walk(children[other], lambda value: [c for c in children[value] if c.attached])
            if (
                is_a_penalty
                and all(map(_is_linear, (use for use in uses if use.attached)))
                and all(use.attached for use in children[other])
            ):
                yield study.found(kinds.LOG_RATIO_AS_PENALTY, difference.site, row)


def _is_linear(value: Value) -> bool:
    is_scaling = value.is_a(Op.MULTIPLY, Op.DIVIDE) and len(value.gradient_parents) == 1
    return is_scaling or value.is_a(*ADDING, *REDUCING, *REARRANGING, Op.NEGATE, Op.MASK, Op.PICK)
