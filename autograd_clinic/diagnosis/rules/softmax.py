"""softmax: taken over the batch, or taken of something that is a softmax already."""

from collections.abc import Iterator

from ..facts.graph import Value
from ..facts.operations import REARRANGING, Op
from ..facts.walks import ancestors, walk
from . import lines
from .expressions import operands, through
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import Pass, RecordedRun

# fmt: off
SOFTMAX_OVER_BATCH = Problem(
    kind="softmax", level="suspicion", title="SOFTMAX OVER THE BATCH",
    message="{site} takes a softmax over dimension {dim} of shape {value.shape}. That normalises "
    "across the samples of a batch, so no sample's probabilities add up to 1.",
    advice=Advice("01_a2c_no_grad", "Use `dim=-1`, which is right for one state and for a batch."),
    rank=Rank.WRONG_FORMULA,
)
SECOND_SOFTMAX = Problem(
    kind="softmax", level="suspicion", title="SECOND SOFTMAX",
    message="{site} treats its input as logits, but {first} has already made probabilities of it. "
    "A second softmax keeps the policy close to uniform.",
    advice=Advice("01_a2c_no_grad", "Give it the numbers from before the first softmax, which are "
    "the logits."),
    rank=Rank.WRONG_FORMULA,
)
# fmt: on


_TAKE_LOGITS = (Op.SOFTMAX, Op.LOG_SOFTMAX, Op.CROSS_ENTROPY, Op.RELAXED_SAMPLE)
_CARRYING = (*REARRANGING, Op.DROPOUT)


def over_the_batch(run: RecordedRun) -> Iterator[Detection]:
    for pass_, value in run.examples(Op.SOFTMAX, Op.LOG_SOFTMAX):
        rank = max(1, len(value.shape))
        # With no `dim`, PyTorch picks 0 for one or three dimensions, and 1 otherwise.
        dim = int(rank not in (1, 3)) if value.dim is None else value.dim % rank
        if dim == rank - 1 or not _counts_samples(value, dim):
            continue
        if not (_excused_as_one_score_each(value) or _excused_as_attention(pass_, value)):
            site = lines.layer(run.source, value)
            yield SOFTMAX_OVER_BATCH.at(site, pass_.backward, value, dim=dim)


def applied_twice(run: RecordedRun) -> Iterator[Detection]:
    for pass_, value in run.examples(*_TAKE_LOGITS, Op.LOG_SUM_EXP):
        if value.is_a(*_TAKE_LOGITS) or value.via == "Distribution.__init__":
            inputs = through(value.parents[:1], *REARRANGING, Op.MASK)
            for first in [v for v in inputs if v.is_a(Op.SOFTMAX)][:1]:
                yield SECOND_SOFTMAX.at(value, pass_.backward, first=first.site)


def _counts_samples(softmax: Value, dim: int) -> bool:
    """Return True if `dim` is a batch dimension of the linear layer before the softmax."""

    def onward(value: Value) -> list[Value]:
        if value.is_a(Op.LAYER, Op.MATRIX_PRODUCT):
            return []
        # Any activation, listed or not, keeps the shape.
        return [p for p in operands(value) if p.shape == value.shape or value.is_a(Op.VIEW)]

    leading = softmax.shape[: dim + 1]
    layers = [value for value in walk([softmax], onward) if value.is_a(Op.LAYER)]
    return any(layer.shape[:-1][: dim + 1] == leading for layer in layers)


def _excused_as_one_score_each(softmax: Value) -> bool:
    """True if each row is one candidate with one score, so the rows do compete."""
    return softmax.shape[-1] == 1


def _excused_as_attention(pass_: Pass, softmax: Value) -> bool:
    """Attention weighs features by a softmax over time or over a set."""
    children = pass_.children
    weights = walk([softmax], lambda v: [c for c in children[v] if c.is_a(*_CARRYING)])
    derived, scored = set(walk([softmax], children.__getitem__)), set(ancestors(softmax))
    uses = [use for weight in weights for use in children[weight]]
    products = [use for use in uses if use.is_a(Op.MULTIPLY, Op.MATRIX_PRODUCT)]
    others = [other for product in products for other in product.parents if other not in derived]
    return any(v.attached for v in others) or not scored.isdisjoint(through(others, *_CARRYING))
