"""broadcast: a batch is crossed with itself, so that every sample meets every other."""

from collections.abc import Iterator

from autograd_clinic.facts.operations import ADDING, Op
from autograd_clinic.facts.recording import Value
from autograd_clinic.facts.walks import walk
from autograd_clinic.rules import advice, kinds, words
from autograd_clinic.rules.findings import Observation, observe
from autograd_clinic.rules.roles import Pass, Run

_ELEMENTWISE = (*ADDING, Op.MULTIPLY, Op.DIVIDE, Op.EXTREME, Op.MASK, Op.REGRESSION)


def crossed_shapes(run: Run) -> Iterator[Observation]:
    for seen in run.training:
        for value in sorted(seen.examples, key=lambda value: value.serial):
            if (pair := _crossed_pair(value)) is None:
                continue
            column, row = pair
            if (
                _excused_as_a_grid(row)
                or _excused_as_a_quantile_loss(seen, value)
                or _excused_as_a_table_made_on_purpose(seen, value, column)
            ):
                continue
            size = column.shape[0]
            shapes = f"shape {words.shape(column)} with shape {words.shape(row)}"
            if value.broadcast_with:
                shapes = f"a column of {size} with a batch of {size}"
            yield observe(
                kinds.CROSSED_BATCH,
                advice.SQUEEZE_THE_COLUMN,
                value.site,
                during=seen.backward,
                at=value,
                shapes=shapes,
                size=size,
            )
            break  # later tables follow from the first


def _crossed_pair(value: Value) -> tuple[Value, Value] | None:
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
    """Atoms or quantiles that happen to be as many as the samples."""
    return any(value.is_a(Op.GRID) for value in (row, *row.parents))


def _excused_as_a_quantile_loss(seen: Pass, table: Value) -> bool:
    """It asks for the sign of each pair's error."""
    users = walk([table], lambda v: seen.children[v] if v is table or v.is_a(Op.DETACH) else ())
    return any(user.is_a(Op.COMPARE) and user.number == 0 for user in users)


def _excused_as_a_table_made_on_purpose(seen: Pass, table: Value, column: Value) -> bool:
    """A column is made on this very line to pair things up, or the table's rows are used."""
    if not column.is_a(Op.VIEW, Op.SLICE) or column.via.startswith("Distribution."):
        return False
    square = table.shape[:2]
    uses = walk([table], lambda v: seen.children[v] if v.shape[:2] == square else ())
    pairs_up_here = column.site is table.site and table.is_a(Op.SUBTRACT)
    return pairs_up_here or any(use.shape and use.shape[:2] != square for use in uses)
