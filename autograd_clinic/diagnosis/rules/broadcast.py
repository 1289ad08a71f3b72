"""broadcast: shapes such as [B] and [B, 1] meet, which pairs every sample with every other."""

import math
from collections.abc import Iterator

from ..facts.graph import Value
from ..facts.operations import ADDING, Op
from ..facts.walks import walk
from . import words
from .expressions import through
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import LOG_PROB, Pass, RecordedRun, is_log_probability

# fmt: off
CROSSED_BATCH = Problem(
    kind="broadcast", level="suspicion", title="BROADCAST TO {size} x {size}",
    message="{site} combines {shapes}. They broadcast to {size} x {size}, a table that pairs every "
    "sample with every other, and the loss is built from that table.",
    advice=Advice("06_broadcast_in_loss", "Give both the same shape, usually with `.squeeze(-1)` "
    "on the column."),
    rank=Rank.WRONG_FORMULA, style="shapes",
)
JOINT_LOG_PROBABILITY = Problem(
    kind="broadcast", level="suspicion", title="ONE NUMBER AGAINST {size}",
    message="{site} sets one log-probability, of the whole batch, against {size} old ones. Every "
    "sample gets the same numerator in its ratio.",
    advice=Advice("06_broadcast_in_loss", "Keep one log-probability for each sample. Give the "
    "distribution and the action the shape `[batch, action]`, with no bare `.squeeze()`, and sum "
    "only over the last dimension."),
    rank=Rank.WRONG_FORMULA, style="shapes",
)
UNSUMMED_LOG_PROBABILITY = Problem(
    kind="broadcast", level="suspicion", title="BROADCAST TO {shape}",
    message="{site} combines a column with a log-probability of shape {shape}, one for each "
    "dimension of the action. Each prediction is then pulled towards {size} targets.",
    advice=Advice("06_broadcast_in_loss", "Sum the log-probability over the action: `.sum(-1, "
    "keepdim=True)`."),
    rank=Rank.WRONG_FORMULA, style="shapes",
)
# fmt: on


_ELEMENTWISE = (*ADDING, Op.MULTIPLY, Op.DIVIDE, Op.EXTREME, Op.MASK, Op.REGRESSION)
_SCALING = (Op.MULTIPLY, Op.NEGATE, Op.DIVIDE)


def crossed_shapes(run: RecordedRun) -> Iterator[Detection]:
    for pass_ in run.training_passes:
        spoiled: set[Value] = set()  # later tables follow from the first
        for value in sorted(pass_.examples, key=lambda value: value.serial):
            if value in spoiled or (pair := _crossed_pair(value)) is None:
                continue
            column, row = pair
            if (
                _excused_as_a_grid(row)
                or _excused_as_a_quantile_loss(pass_, value)
                or _excused_as_only_averaged(pass_, value)
                or _excused_as_a_table_made_on_purpose(pass_, value, column)
            ):
                continue
            size = column.shape[0]
            shapes = f"shape {words.shape(column)} with shape {words.shape(row)}"
            if value.broadcast_with:
                shapes = f"a column of {size} with a batch of {size}"
            yield CROSSED_BATCH.at(value.site, pass_.backward, value, shapes=shapes, size=size)
            spoiled.update(walk([value], pass_.children.__getitem__))


def joint_log_probability(run: RecordedRun) -> Iterator[Detection]:
    """Find a ratio whose new log-probability is one number for the whole batch."""
    for pass_ in run.training_passes:
        for ratio in pass_.ratios:
            size = math.prod(ratio.old.shape)
            if math.prod(ratio.new.shape) == 1 < size and is_log_probability(ratio.new):
                yield JOINT_LOG_PROBABILITY.at(
                    ratio.quotient.site, pass_.backward, ratio.quotient, size=size
                )


def unsummed_log_probability(run: RecordedRun) -> Iterator[Detection]:
    """Find a target with a column for each action dimension, and not just one."""
    for pass_ in run.training_passes:
        for found in pass_.regressions:
            if not all(value.shape[1:] == (1,) for value in found.predictions):
                continue
            targets = [term.value for term in found.targets if term.value]
            for value in through(targets, *ADDING, *_SCALING, Op.DETACH):
                has_a_column = any(parent.shape[1:] == (1,) for parent in value.parents)
                if (
                    value.is_a(*ADDING)
                    and has_a_column
                    and any(map(_is_per_dimension, value.parents))
                ):
                    yield UNSUMMED_LOG_PROBABILITY.at(
                        value.site,
                        pass_.backward,
                        value,
                        shape=words.shape(value),
                        size=value.shape[1],
                    )
                    break


def _is_per_dimension(value: Value) -> bool:
    """Return True for a `log_prob` that was not summed over the action's dimensions."""
    if len(value.shape) != 2 or value.shape[1] == 1:
        return False
    carrying = (*ADDING, *_SCALING, Op.DETACH)
    parts = walk([value], lambda v: v.parents if v.is_a(*carrying) and v.via != LOG_PROB else ())
    has_more = any(part.shape[1:] == (1,) or part.output_of for part in parts)
    return any(part.via == LOG_PROB for part in parts) and not has_more


def _crossed_pair(value: Value) -> tuple[Value, Value] | None:
    """Return the operands of shapes [B, 1] and [B] that this operation broadcast, if any."""
    if value.broadcast_with and value.parents:
        operands = (value.parents[0], value.broadcast_with)
    elif value.is_a(*_ELEMENTWISE):
        operands = value.parents  # type: ignore[assignment]
    else:
        return None
    for column in operands:
        for row in operands:
            extra = len(column.shape) - len(row.shape)
            if extra < 1 or not row.shape or not column.shape[0] == row.shape[0] > 1:
                continue
            if all(size == 1 for size in column.shape[1 : extra + 1]):
                return column, row
    return None


def _excused_as_a_grid(row: Value) -> bool:
    """True if the row holds atoms or quantiles, which happen to be as many as the samples."""
    return any(
        value.is_a(Op.GRID) for value in (row, *row.parents[: 1 if row.op.indexed else None])
    )


def _excused_as_a_quantile_loss(pass_: Pass, table: Value) -> bool:
    """A quantile loss pairs everything up, and tests each error's sign."""
    users = walk([table], lambda v: pass_.children[v] if v is table or v.is_a(Op.DETACH) else ())
    return any(user.is_a(Op.COMPARE) and user.number == 0 for user in users)


def _excused_as_only_averaged(pass_: Pass, table: Value) -> bool:
    """True if the table is only averaged, which gives the sum of the two means anyway."""

    def is_linear(use: Value) -> bool:
        by_a_number = use.is_a(*_SCALING) and sum(bool(p.shape) for p in use.parents) == 1
        return use.is_a(*ADDING) or by_a_number or (use.is_a(Op.MEAN) and not use.shape)

    return (
        table.is_a(*ADDING)
        and all(map(is_linear, uses := _uses_of(pass_, table)))
        and not uses[-1].shape
    )


def _excused_as_a_table_made_on_purpose(pass_: Pass, table: Value, column: Value) -> bool:
    """True if the code made the column to get pairs, as a kernel does."""
    if not column.is_a(Op.VIEW, Op.SLICE) or column.via.startswith("Distribution."):
        return False
    uses = _uses_of(pass_, table)
    is_a_kernel = any(use.is_a(Op.EXP) for use in uses)
    is_a_plain_error = not is_a_kernel and any(
        found.error in uses and (found.bootstraps or len(table.gradient_parents) == 1)
        for found in pass_.regressions
    )
    is_a_plain_error = is_a_plain_error or any(seed in uses for seed in pass_.backward.seeds)
    pairs_up_here = column.site is table.site and table.is_a(Op.SUBTRACT) and not is_a_plain_error
    return pairs_up_here or any(use.shape and use.shape[:2] != table.shape[:2] for use in uses)


def _uses_of(pass_: Pass, table: Value) -> list[Value]:
    """Return the table, and what is computed from it up to and including its reductions."""
    return walk([table], lambda v: pass_.children[v] if v.shape[:2] == table.shape[:2] else ())
