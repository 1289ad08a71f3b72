"""no-update and precision: a step does not change what the network computes."""

from collections.abc import Iterator

import numpy as np

from autograd_clinic.diagnosis.facts.graph import Value
from autograd_clinic.diagnosis.facts.numbers import Examined
from autograd_clinic.diagnosis.facts.operations import Op
from autograd_clinic.diagnosis.facts.walks import graph_of, nearest_ancestors
from autograd_clinic.diagnosis.rules.findings import Advice, Detection, Problem
from autograd_clinic.diagnosis.rules.numbers.study import Held, Study, written

# fmt: off
ZERO_WEIGHTS = Problem(
    "no-update", "suspicion", "EVERY GRADIENT IS ZERO",
    "{site} gives every row of the loss a weight of zero. Every gradient was exactly zero, in all "
    "{count} backward passes of this loss.",
    Advice("18_grpo_loss_and_kl", "Print these weights. An advantage is zero if the rewards that "
           "it compares are equal, as in a group of one or with no sampling. If rewards are merely "
           "rare, start with an easier task."),
)
GRADIENT_DIES = Problem(
    "no-update", "suspicion", "EVERY GRADIENT IS ZERO",
    "{site} passes no gradient back through `{op}`. Every gradient was exactly zero, in all "
    "{count} backward passes of this loss.",
    Advice("20_method", "Print this line's inputs. A clamp, a ReLU or a squashing function is flat "
           "outside its range, and a tensor cancels against itself unless one side is detached."),
)
AUTOCAST_ROUND_THE_LOOP = Problem(
    "precision", "fault", "OLD WEIGHTS IN THE CACHE",
    "{site} keeps autocast on across the step at {step}. Autocast casts each weight once for the "
    "whole block, so later forward passes still use the first numbers of {weights}.",
    Advice("20_method", "Put only the forward pass and the loss inside `autocast`, and enter it "
           "anew for each update."),
)
ROUNDED_AWAY = Problem(
    "precision", "suspicion", "UPDATES ROUND AWAY",
    "{site} {does} weights in {dtype}, too coarse for steps of this size. With a learning rate of "
    "{rate}, {share} of the numbers that had a gradient stayed as they were.",
    Advice("20_method", "Keep the weights in `float32`, and use `torch.autocast` for speed."),
)
CLIPPED_WHILE_SCALED = Problem(
    "precision", "fault", "CLIPPED BEFORE UNSCALING",
    "{site} clips gradients that are still scaled by {scale}. Their true norm was {norm}, and the "
    "optimizer got {left}.",
    Advice("20_method", "Call `scaler.unscale_(optimizer)` before this line."),
)
# fmt: on


MOVES = "steps move the weights"
FEWEST_PASSES = 5


def zero_gradients(study: Study) -> Iterator[Detection]:
    for during in {seen.backward.key: seen for seen in reversed(study.passes)}.values():
        passes, live = study.numbers.live_passes.get(during.backward.key, (0, 0))
        if passes >= FEWEST_PASSES and not live and not _excused_as_no_reward_yet(study):
            problem, value = _where_it_dies(during)
            yield study.found(problem, value.site, during.backward, op=value.op.name, count=passes)


def _excused_as_no_reward_yet(study: Study) -> bool:
    """With a sparse reward, correct code has nothing to learn from until it first succeeds."""
    return bool(study.numbers.env_steps) and not study.history.reward.any()


def _where_it_dies(during: Examined) -> tuple[Problem, Value]:
    """The first operation that gets a gradient, and passes none on."""
    gradients, loss = during.gradients, during.backward.loss
    for value in graph_of(loss):
        reached = [gradients[p] for p in value.gradient_parents if p in gradients]
        is_alive = value in gradients and gradients[value].any()
        if not (is_alive and reached) or any(map(np.any, reached)):
            continue
        zeros = [parent for parent in value.parents if _is_zero(parent) and not parent.attached]
        if value.is_a(Op.MULTIPLY) and zeros:
            return ZERO_WEIGHTS, [*filter(_is_zero, nearest_ancestors(zeros[0], 8))][-1]
        return GRADIENT_DIES, value
    return GRADIENT_DIES, loss


def _is_zero(value: Value) -> bool:
    return value.numbers is not None and not value.numbers.any()


def autocast_round_the_loop(study: Study) -> Iterator[Detection]:
    for block, step, backward, weights in study.numbers.stale_casts[:1]:
        yield study.found(AUTOCAST_ROUND_THE_LOOP, block, backward, None, weights, step=step)


def rounded_away(study: Study) -> Iterator[Detection | Held]:
    moves = study.numbers.moves
    for optimizer in dict.fromkeys(move.optimizer for move in moves):
        own = [move for move in moves if move.optimizer is optimizer and move.gradient_norm]
        coarse = [move for move in own if move.coarse and move.rate]
        is_warming_up = len(coarse) < 3 or coarse[-1].rate > coarse[-2].rate
        if not is_warming_up and all(move.unmoved > move.coarse / 2 for move in coarse[-3:]):
            last, cast = coarse[-1], study.numbers.lowered_at
            table = {
                "had a gradient": [m.coarse for m in coarse[-3:]],
                "moved": [m.coarse - m.unmoved for m in coarse[-3:]],
            }
            yield study.found(
                ROUNDED_AWAY,
                cast or last.site,
                None,
                table,
                frozenset(optimizer.weights),
                does="keeps" if cast else "steps",
                dtype=last.coarse_type,
                rate=written(last.rate),
                share=f"{last.unmoved / last.coarse:.0%}",
            )
        elif any(move.size > 0 for move in own):
            yield Held(MOVES)


def clipped_while_scaled(study: Study) -> Iterator[Detection]:
    clips = study.numbers.early_clips
    # A threshold that was multiplied by the scale cuts no deeper than any other clipping.
    crushed = [
        clip
        for clip in clips
        if clip.norm_left < min(clip.norm, 100) / clip.scale**0.5 and clip.scale > 100
    ]
    if crushed and len(crushed) > len(clips) / 2:
        first = crushed[0]
        table = {
            "true norm": [clip.norm for clip in crushed],
            "optimizer got": [clip.norm_left for clip in crushed],
        }
        yield study.found(
            CLIPPED_WHILE_SCALED,
            first.site,
            None,
            table,
            scale=written(first.scale),
            norm=written(first.norm),
            left=written(first.norm_left),
        )
