"""One table of what each tensor operation is. `x + y`, `x += y` and `x.add_(y)` are all "add".

An operation that the table lacks is recorded as `Op.UNLISTED`: it is checked for NaN, and no rule
looks through it. The project's own tests fail when they meet one.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any, Literal


class Op(Enum):
    """What an operation does. Rules ask for these, and never for an operation's name."""

    # The same numbers, in other places.
    VIEW = auto()
    SLICE = auto()
    COPY = auto()
    MOVE = auto()
    JOIN = auto()
    OVERWRITE = auto()
    # Some of the numbers.
    PICK = auto()
    EXTREME = auto()
    MASK = auto()
    # The same numbers, without their graph.
    DETACH = auto()
    REWRAP = auto()
    ESCAPE = auto()
    # Arithmetic.
    ADD = auto()
    SUBTRACT = auto()
    SUBTRACT_FROM = auto()
    NEGATE = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    BLEND = auto()
    MAGNITUDE = auto()
    ROOT = auto()
    EXP = auto()
    LOG = auto()
    CLAMP = auto()
    ZERO_GRADIENT = auto()  # autograd follows it, but its gradient is zero everywhere
    COMPARE = auto()
    MEAN = auto()
    SUM = auto()
    SPREAD = auto()
    # Networks and losses.
    LAYER = auto()
    MATRIX_PRODUCT = auto()
    RECURRENT = auto()
    ACTIVATION = auto()
    SIGMOID = auto()
    DROPOUT = auto()
    SOFTMAX = auto()
    LOG_SOFTMAX = auto()
    LOG_SUM_EXP = auto()
    RELAXED_SAMPLE = auto()
    CROSS_ENTROPY = auto()
    LIKELIHOOD = auto()
    REGRESSION = auto()
    # New numbers.
    NOISE = auto()
    RANDOM = auto()
    GRID = auto()
    CONSTANT = auto()
    UNINITIALISED = auto()
    # What the recorder writes for a tensor whose making it did not see.
    LEAF = auto()
    DATA = auto()  # it has no graph
    UNSEEN = auto()  # it has one, as a result of compiled code does
    CUSTOM = auto()  # a `torch.autograd.Function` made it

    OTHER = auto()  # listed, and of no interest to any rule
    UNLISTED = auto()


REARRANGING = (Op.VIEW, Op.SLICE, Op.COPY, Op.MOVE, Op.JOIN, Op.OVERWRITE)
SELECTING = (Op.PICK, Op.EXTREME, Op.MASK)
CUTTING = (Op.DETACH, Op.REWRAP, Op.ESCAPE)
ADDING = (Op.ADD, Op.SUBTRACT, Op.SUBTRACT_FROM)
REDUCING = (Op.MEAN, Op.SUM)
LAYERS = (Op.LAYER, Op.MATRIX_PRODUCT)
SHARING_MEMORY = (Op.VIEW, Op.SLICE, Op.DETACH)


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    name: str
    family: Op
    # Finite in, finite out, short of an overflow, so the recorder does not read the result.
    finite: bool = False
    # The tensor arguments that give only a shape, a type or a device.
    template: Literal["first", "rest", None] = None
    # Its later tensor arguments say where to look, and are not part of the result.
    indexed: bool = False
    # It writes a number that the user chose, so an infinity is there on purpose.
    fills: bool = False


def _row(family: Op, names: str, **traits: Any) -> list[Operation]:
    return [Operation(name, family, **traits) for name in names.split()]


_TABLE = [
    *_row(Op.VIEW, "view reshape squeeze unsqueeze flatten unflatten expand t T mT", finite=True),
    *_row(Op.VIEW, "transpose swapaxes permute movedim ravel broadcast_to", finite=True),
    *_row(Op.VIEW, "broadcast_tensors", finite=True),
    *_row(Op.VIEW, "view_as reshape_as expand_as", finite=True, template="rest"),
    *_row(Op.SLICE, "unbind chunk split split_with_sizes tensor_split", finite=True),
    *_row(Op.SLICE, "narrow select diagonal", finite=True),
    *_row(Op.SLICE, "getitem", finite=True, indexed=True),
    *_row(Op.COPY, "float double half bfloat16 type cpu cuda clone contiguous", finite=True),
    *_row(Op.COPY, "to type_as", finite=True, template="rest"),
    *_row(Op.MOVE, "flip roll repeat repeat_interleave tile", finite=True),
    *_row(Op.MOVE, "index_select", finite=True, indexed=True),
    *_row(Op.JOIN, "cartesian_prod stack cat hstack vstack column_stack pad_sequence", finite=True),
    *_row(Op.JOIN, "setitem", finite=True, fills=True),
    *_row(Op.OVERWRITE, "copy assign", finite=True, template="first"),
    *_row(Op.PICK, "gather take_along_dim masked_select", finite=True, indexed=True),
    *_row(Op.EXTREME, "max min amax amin maximum minimum", finite=True),
    *_row(Op.MASK, "where", fills=True),
    *_row(Op.MASK, "masked_fill", fills=True, indexed=True),
    *_row(Op.DETACH, "detach data", finite=True),
    *_row(Op.REWRAP, "as_tensor asarray Variable rewrap"),
    *_row(Op.REWRAP, "tensor", fills=True),
    *_row(Op.REWRAP, "new_tensor", template="first"),
    *_row(Op.ESCAPE, "item tolist numpy array to_float"),
    *_row(Op.ADD, "add", finite=True),
    *_row(Op.SUBTRACT, "sub", finite=True),
    *_row(Op.SUBTRACT_FROM, "rsub", finite=True),
    *_row(Op.NEGATE, "neg", finite=True),
    *_row(Op.MULTIPLY, "mul", finite=True),
    *_row(Op.DIVIDE, "div"),
    *_row(Op.BLEND, "lerp", finite=True),
    *_row(Op.MAGNITUDE, "abs", finite=True),
    *_row(Op.MAGNITUDE, "pow square"),
    *_row(Op.ROOT, "sqrt rsqrt"),
    *_row(Op.EXP, "exp"),
    *_row(Op.LOG, "log"),
    *_row(Op.CLAMP, "clamp clamp_min clamp_max", finite=True),
    *_row(Op.ZERO_GRADIENT, "round floor ceil trunc sign sgn"),
    *_row(Op.COMPARE, "lt le gt ge"),
    *_row(Op.MEAN, "mean nanmean"),
    *_row(Op.SUM, "sum", finite=True),
    *_row(Op.SPREAD, "std var std_mean var_mean"),
    *_row(Op.LAYER, "linear addmm baddbmm bilinear", finite=True),
    *_row(Op.MATRIX_PRODUCT, "matmul mm bmm mv dot einsum", finite=True),
    *_row(Op.RECURRENT, "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", finite=True),
    *_row(Op.RECURRENT, "lstm gru rnn_tanh rnn_relu"),
    *_row(Op.ACTIVATION, "relu tanh sin cos gelu elu selu celu silu mish leaky_relu", finite=True),
    *_row(Op.ACTIVATION, "prelu rrelu relu6 hardtanh hardswish hardsigmoid hardshrink softplus"),
    *_row(Op.ACTIVATION, "softshrink softsign tanhshrink log_sigmoid threshold"),
    *_row(Op.ACTIVATION, "layer_norm batch_norm group_norm rms_norm normalize"),
    *_row(Op.SIGMOID, "sigmoid", finite=True),
    *_row(Op.DROPOUT, "dropout"),
    *_row(Op.SOFTMAX, "softmax", finite=True),
    *_row(Op.LOG_SOFTMAX, "log_softmax", finite=True),
    *_row(Op.LOG_SUM_EXP, "logsumexp", finite=True),
    *_row(Op.RELAXED_SAMPLE, "gumbel_softmax"),
    *_row(Op.CROSS_ENTROPY, "cross_entropy", indexed=True),
    *_row(Op.LIKELIHOOD, "nll_loss", indexed=True),
    *_row(Op.REGRESSION, "mse_loss smooth_l1_loss huber_loss l1_loss"),
    *_row(Op.NOISE, "randn", finite=True),
    *_row(Op.NOISE, "randn_like", finite=True, template="first"),
    *_row(Op.RANDOM, "normal multinomial bernoulli randint randperm exponential random"),
    *_row(Op.RANDOM, "rand uniform", finite=True),
    *_row(Op.RANDOM, "rand_like randint_like", finite=True, template="first"),
    *_row(Op.GRID, "arange linspace"),
    *_row(Op.CONSTANT, "zeros ones eye", finite=True),
    *_row(Op.CONSTANT, "zeros_like ones_like new_zeros new_ones", finite=True, template="first"),
    *_row(Op.CONSTANT, "zero", finite=True, template="first"),
    *_row(Op.CONSTANT, "full scalar_tensor", fills=True),
    *_row(Op.CONSTANT, "full_like new_full fill", fills=True, template="first"),
    *_row(Op.UNINITIALISED, "empty empty_strided"),
    *_row(Op.UNINITIALISED, "empty_like new_empty new", template="first"),
    *_row(Op.LEAF, "leaf"),
    *_row(Op.DATA, "data_in"),
    *_row(Op.UNSEEN, "unseen"),
    *_row(Op.CUSTOM, "custom"),
    *_row(Op.OTHER, "addcmul conv1d conv2d conv3d max_pool2d embedding", finite=True),
    *_row(Op.OTHER, "attention scaled_dot_product_attention pad one_hot scatter scatter_add"),
    *_row(Op.OTHER, "argmax argmin argsort sort topk nonzero all any eq ne and or invert"),
    *_row(Op.OTHER, "logical_not logical_and logical_or isfinite isnan isinf long int bool"),
    *_row(Op.OTHER, "rdiv rpow reciprocal remainder mod floordiv addcdiv log1p expm1 atanh"),
    *_row(Op.OTHER, "norm linalg_norm linalg_vector_norm linalg_qr diag tril triu cumsum prod"),
    *_row(Op.OTHER, "linalg_cholesky linalg_cholesky_ex linalg_solve_triangular isclose isin"),
    *_row(Op.OTHER, "nan_to_num kl_div binary_cross_entropy binary_cross_entropy_with_logits"),
    *_row(Op.OTHER, "bincount diff unique searchsorted bucketize index_add index_put cumprod"),
    *_row(Op.OTHER, "lgamma digamma xlogy sample_dirichlet unfold"),
    *_row(Op.OTHER, "is_all_true amp_update_scale amp_foreach_non_finite_check_and_unscale"),
    *_row(Op.OTHER, "kaiming_uniform kaiming_normal constant deepcopy set share_memory"),
]
OPERATIONS = {operation.name: operation for operation in _TABLE}

_SPELLINGS = {
    "add": "radd iadd",
    "sub": "isub subtract",
    "mul": "rmul imul multiply",
    "div": "truediv itruediv idiv divide true_divide",
    "rdiv": "rtruediv",
    "pow": "ipow",
    "neg": "negative",
    "abs": "absolute",
    "clamp": "clip",
    "cat": "concat concatenate",
    "softmax": "special_softmax",
    "log_softmax": "special_log_softmax",
}
_PLAIN = {other: name for name, others in _SPELLINGS.items() for other in others.split()}


@cache
def named(name: str) -> Operation:
    return OPERATIONS.get(_PLAIN.get(name, name)) or Operation(name, Op.UNLISTED)
