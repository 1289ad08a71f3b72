"""no-update and precision: a step does not change what the network computes."""

from collections.abc import Iterator

import numpy as np

from ...facts.graph import Value
from ...facts.numbers import CapturedPass
from ...facts.operations import Op
from ...facts.walks import graph_of, nearest_ancestors
from ..findings import Advice, Detection, Problem
from .analysis import Analysis, PassedCheck, written

# fmt: off
ZERO_WEIGHTS = Problem(
    kind="no-update", level="suspicion", title="EVERY GRADIENT IS ZERO",
    message="{site} gives every row of the loss a weight of zero. Every gradient was exactly zero, "
    "in all {count} backward passes of this loss.",
    advice=Advice("18_grpo_loss_and_kl", "Print these weights. An advantage is zero if the rewards "
    "that it compares are equal, as in a group of one or with no sampling. If rewards are merely "
    "rare, start with an easier task."),
)
GRADIENT_DIES = Problem(
    kind="no-update", level="suspicion", title="EVERY GRADIENT IS ZERO",
    message="{site} passes no gradient back through `{op}`. Every gradient was exactly zero, in "
    "all {count} backward passes of this loss.",
    advice=Advice("20_method", "Print this line's inputs. A clamp, a ReLU or a squashing function "
    "is flat outside its range, and a tensor cancels against itself unless one side is detached."),
)
AUTOCAST_ROUND_THE_LOOP = Problem(
    kind="precision", level="fault", title="OLD WEIGHTS IN THE CACHE",
    message="{site} keeps autocast on across the step at {step}. Autocast casts each weight once "
    "for the whole block, so later forward passes still use the first numbers of {weights}.",
    advice=Advice("20_method", "Put only the forward pass and the loss inside `autocast`, and "
    "enter it anew for each update."),
)
ROUNDED_AWAY = Problem(
    kind="precision", level="suspicion", title="UPDATES ROUND AWAY",
    message="{site} {does} weights in {dtype}, too coarse for steps of this size. With a learning "
    "rate of {rate}, {share} of the numbers that had a gradient stayed as they were.",
    advice=Advice("20_method", "Keep the weights in `float32`, and use `torch.autocast` for "
    "speed."),
)
CLIPPED_WHILE_SCALED = Problem(
    kind="precision", level="fault", title="CLIPPED BEFORE UNSCALING",
    message="{site} clips gradients that are still scaled by {scale}. Their true norm was {norm}, "
    "and the optimizer got {left}.",
    advice=Advice("20_method", "Call `scaler.unscale_(optimizer)` before this line."),
)
# fmt: on


MOVES = "steps move the weights"
MIN_PASSES = 5


def zero_gradients(run: Analysis) -> Iterator[Detection]:
    for captured in {seen.backward.key: seen for seen in reversed(run.passes)}.values():
        passes, live = run.numbers.nonzero_passes.get(captured.backward.key, (0, 0))
        if passes >= MIN_PASSES and not live and not _excused_as_no_reward_yet(run):
            problem, value = _where_it_dies(captured)
            yield run.found(problem, value.site, captured.backward, op=value.op.name, count=passes)


def _excused_as_no_reward_yet(run: Analysis) -> bool:
    """With a sparse reward, correct code has nothing to learn from until it first succeeds."""
    return bool(run.numbers.env_steps) and not run.history.reward.any()


def _where_it_dies(captured: CapturedPass) -> tuple[Problem, Value]:
    """The first operation that gets a gradient, and passes none on."""
    gradients, loss = captured.gradients, captured.backward.loss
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


def autocast_round_the_loop(run: Analysis) -> Iterator[Detection]:
    for block, step, backward, weights in run.numbers.stale_casts[:1]:
        yield run.found(AUTOCAST_ROUND_THE_LOOP, block, backward, None, weights, step=step)


def rounded_away(run: Analysis) -> Iterator[Detection | PassedCheck]:
    step_stats = run.numbers.step_stats
    for optimizer in dict.fromkeys(stats.optimizer for stats in step_stats):
        own = [
            stats for stats in step_stats if stats.optimizer is optimizer and stats.gradient_norm
        ]
        coarse = [stats for stats in own if stats.coarse and stats.rate]
        is_warming_up = len(coarse) < 3 or coarse[-1].rate > coarse[-2].rate
        if not is_warming_up and all(stats.unmoved > stats.coarse / 2 for stats in coarse[-3:]):
            last, cast = coarse[-1], run.numbers.lowered_at
            table = {
                "had a gradient": [m.coarse for m in coarse[-3:]],
                "moved": [m.coarse - m.unmoved for m in coarse[-3:]],
            }
            yield run.found(
                ROUNDED_AWAY,
                cast or last.site,
                None,
                table,
                frozenset(optimizer.weights),
                does="keeps" if cast else "steps",
                dtype=last.low_precision_type,
                rate=written(last.rate),
                share=f"{last.unmoved / last.coarse:.0%}",
            )
        elif any(stats.size > 0 for stats in own):
            yield PassedCheck(MOVES)


def clipped_while_scaled(run: Analysis) -> Iterator[Detection]:
    clips = run.numbers.early_clips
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
        yield run.found(
            CLIPPED_WHILE_SCALED,
            first.site,
            None,
            table,
            scale=written(first.scale),
            norm=written(first.norm),
            left=written(first.norm_left),
        )
