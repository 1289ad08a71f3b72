"""broadcast: shapes such as [B] and [B, 1] meet, which pairs every sample with every other."""

import math
from collections.abc import Iterator
from itertools import permutations

from ..facts.graph import Value
from ..facts.operations import ADDING, Op
from ..facts.walks import walk
from .expressions import operands, through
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
CROSSED_INDEX = Problem(
    kind="broadcast", level="suspicion", title="A TABLE OF {value.shape}",
    message="{site} picks every sample's action from every row. That gives shape {value.shape}, "
    "and not one number for each sample.",
    advice=Advice("06_broadcast_in_loss", "Index the rows too, as in `q[range(len(q)), action]`."),
    rank=Rank.WRONG_FORMULA,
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
    kind="broadcast", level="suspicion", title="BROADCAST TO {value.shape}",
    message="{site} combines a column with a log-probability of shape {value.shape}, one for each "
    "dimension of the action. Each prediction is then pulled towards {value.shape[1]} targets.",
    advice=Advice("06_broadcast_in_loss", "Sum the log-probability over the action: `.sum(-1, "
    "keepdim=True)`."),
    rank=Rank.WRONG_FORMULA, style="shapes",
)
# fmt: on


_ELEMENTWISE = (*ADDING, Op.MULTIPLY, Op.DIVIDE, Op.EXTREME, Op.MASK, Op.REGRESSION)
_SCALING = (Op.MULTIPLY, Op.NEGATE, Op.DIVIDE)
_CARRYING = (*ADDING, *_SCALING, Op.DETACH)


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
            shapes = f"shape {list(column.shape)} with shape {list(row.shape)}"
            if value.broadcast_with:
                shapes = f"a column of {size} with a batch of {size}"
            yield CROSSED_BATCH.at(value, pass_.backward, shapes=shapes, size=size)
            spoiled.update(walk([value], pass_.children.__getitem__))


def crossed_index(run: RecordedRun) -> Iterator[Detection]:
    """Find `q[:, action]`, which gives each row the actions of all the rows."""
    for pass_, value in run.examples(Op.SLICE):
        table = value.parents[0].shape if value.attached and value.parents else ()
        is_square = len(table) == 2 and table[0] > table[1] > 1 and value.shape == table[:1] * 2
        # Taking the diagonal afterwards is right, if wasteful.
        if is_square and all(use.shape in (value.shape, ()) for use in pass_.children[value]):
            yield CROSSED_INDEX.at(value, pass_.backward)


def joint_log_probability(run: RecordedRun) -> Iterator[Detection]:
    """Find a ratio whose new log-probability is one number for the whole batch."""
    for pass_ in run.training_passes:
        for ratio in pass_.ratios:
            size = math.prod(ratio.old.shape)
            if math.prod(ratio.new.shape) == 1 < size and is_log_probability(ratio.new):
                yield JOINT_LOG_PROBABILITY.at(ratio.quotient, pass_.backward, size=size)


def unsummed_log_probability(run: RecordedRun) -> Iterator[Detection]:
    """Find a target with a column for each action dimension, and not just one."""
    for pass_ in run.training_passes:
        for found in (one for one in pass_.regressions if all(map(_is_a_column, one.predictions))):
            for value in through(filter(None, (t.value for t in found.targets)), *_CARRYING):
                has_a_column = value.is_a(*ADDING) and any(map(_is_a_column, value.parents))
                if has_a_column and any(map(_is_per_dimension, value.parents)):
                    yield UNSUMMED_LOG_PROBABILITY.at(value, pass_.backward)
                    break


def _is_a_column(value: Value) -> bool:
    return value.shape[1:] == (1,)


def _is_per_dimension(value: Value) -> bool:
    """Return True for a `log_prob` that was not summed over the action's dimensions."""
    if len(value.shape) != 2 or value.shape[1] == 1:
        return False
    parts = walk([value], lambda v: v.parents if v.is_a(*_CARRYING) and v.via != LOG_PROB else ())
    has_more = any(_is_a_column(part) or part.output_of for part in parts)
    return any(part.via == LOG_PROB for part in parts) and not has_more


def _crossed_pair(value: Value) -> tuple[Value, Value] | None:
    """Return the operands of shapes [B, 1] and [B] that this operation broadcast, if any."""
    sides = value.parents if value.is_a(*_ELEMENTWISE) else ()
    sides = (*value.parents[:1], value.broadcast_with) if value.broadcast_with else sides
    for column, row in permutations(sides, 2):
        extra = len(column.shape) - len(row.shape)
        is_as_long = extra > 0 and row.shape and column.shape[0] == row.shape[0] > 1
        if is_as_long and set(column.shape[1 : extra + 1]) == {1}:
            return column, row
    return None


def _excused_as_a_grid(row: Value) -> bool:
    """True if the row holds atoms or quantiles, which happen to be as many as the samples."""
    return any(value.is_a(Op.GRID) for value in (row, *operands(row)))


def _excused_as_a_quantile_loss(pass_: Pass, table: Value) -> bool:
    """A quantile loss pairs everything up, and tests each error's sign."""
    users = walk([table], lambda v: pass_.children[v] if v is table or v.is_a(Op.DETACH) else ())
    return any(user.is_a(Op.COMPARE) and user.number == 0 for user in users)


def _excused_as_only_averaged(pass_: Pass, table: Value) -> bool:
    """True if the table is only averaged, which gives the sum of the two means anyway."""

    def is_linear(use: Value) -> bool:
        by_a_number = use.is_a(*_SCALING) and sum(bool(p.shape) for p in use.parents) == 1
        return use.is_a(*ADDING) or by_a_number or (use.is_a(Op.MEAN) and not use.shape)

    uses = _uses_of(pass_, table)
    return table.is_a(*ADDING) and all(map(is_linear, uses)) and not uses[-1].shape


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
