"""Every fix that a finding can advise, with the lesson that explains it."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Advice:
    lesson: str
    text: str


PRIMER = "00_start_here"
NO_GRAD = "01_a2c_no_grad"
DATA = "02_td_data"
TARGET = "03_dqn_target_attached"
REPLAY = "04_lstm_state_in_replay"
SHARED = "05_ppo_shared_encoder"
BROADCAST = "06_broadcast_in_loss"
ADVANTAGE = "07_advantage_attached"
ALIAS = "08_target_is_online"
EPOCHS = "09_ppo_freed_graph"
NAN = "10_nan_one_sample"
SAMPLING = "11_sample_or_rsample"
OPTIMIZER = "12_optimizer_wrong_tensor"

# cut-graph
REMOVE_DETACH = Advice(
    DATA, "Remove {spelled} here. Detach only what should act as a constant, such as a target."
)
KEEP_THE_TENSOR = Advice(
    DATA, "Keep it as a tensor, and join a list of tensors with `torch.stack`."
)
DO_NOT_REWRAP = Advice(DATA, "Use the tensor itself, or `torch.stack` for a list of tensors.")
SWITCH_GRADIENTS_ON = Advice(
    NO_GRAD, "Run the forward pass that the loss needs outside `no_grad` and `inference_mode`."
)
USE_A_DIFFERENTIABLE_LOSS = Advice(
    NO_GRAD,
    "Build the loss from a differentiable quantity, such as a log-probability or a Q-value.",
)
ROUND_ONLY_WHEN_ACTING = Advice(
    NO_GRAD, "Use a smooth operation in the loss, and round only when acting."
)
AVOID_INFERENCE_MODE = Advice(
    NO_GRAD, "Use `torch.no_grad()` for anything that is trained on later, or clone the tensor."
)

# overwritten
STEP_LAST = Advice(
    SHARED, "Step only after every backward pass, or build this loss after the step."
)
MAKE_A_NEW_TENSOR = Advice(
    SHARED, "Make a new tensor instead: `x = x + y` for `x += y`, or clone it first."
)
WRITE_AFTER_BACKWARD = Advice(
    SHARED, "Change the weights after the backward pass, or build the loss later."
)

# stale-graph
_DETACH = "Detach it where it is stored or carried over, or compute it under `torch.no_grad()`."
_NO_RETAIN = " `retain_graph=True` does not mend this."
DETACH_WHAT_IS_STORED = Advice(REPLAY, _DETACH + _NO_RETAIN)
DETACH_BEFORE_THE_LOOP = Advice(EPOCHS, _DETACH + _NO_RETAIN)
ADD_THE_LOSSES = Advice(
    EPOCHS, "Add the losses and call `backward()` once, or detach what they share." + _NO_RETAIN
)
STORE_NUMBERS = Advice(REPLAY, _DETACH + " For a log, store `.item()`.")

# missing-stop-gradient
DETACH_THE_TARGET = Advice(
    TARGET, "Compute the target under `torch.no_grad()`, and keep the prediction attached."
)
RUN_THE_COPY_WITHOUT_GRAPH = Advice(TARGET, "Run the target network under `torch.no_grad()`.")
DETACH_THE_ADVANTAGE = Advice(
    ADVANTAGE, "Detach the advantage before it multiplies the log-probability."
)

# broadcast
SQUEEZE_THE_COLUMN = Advice(
    BROADCAST, "Give both the same shape, usually with `.squeeze(-1)` on the column."
)

# not-optimized
CREATE_IT_IN_PLACE = Advice(
    OPTIMIZER, "Create the tensor on its final device and type, then build its optimizer."
)
ADD_TO_THE_OPTIMIZER = Advice(
    OPTIMIZER,
    "Keep layers in `nn.ModuleList`, not a plain list, and build the optimizer last, from the "
    "tensors that the loss uses. To freeze them, call `requires_grad_(False)`.",
)
CALL_STEP = Advice(OPTIMIZER, "Call the optimizer's `step()` after this backward pass.")
USE_THESE_WEIGHTS = Advice(
    OPTIMIZER,
    "Check that the loss uses these very tensors, and that none was replaced afterwards.",
)

# grad-buffer
CLEAR_EACH_UPDATE = Advice(
    PRIMER, "Call `{optimizer}.zero_grad()` before each update's backward pass."
)
CLEAR_FIRST = Advice(PRIMER, "Keep the order `zero_grad()`, every `backward()`, `step()`.")
TAKE_TURNS = Advice(
    SHARED, "Give each loss its own `zero_grad()`, `backward()`, `step()`, in turn."
)

# sampling
USE_SAMPLE = Advice(SAMPLING, "Draw with `sample()`, or detach the action before `log_prob`.")
USE_RSAMPLE = Advice(
    SAMPLING, "Draw with `rsample()`, or for a discrete choice with `F.gumbel_softmax`."
)

# non-finite
_NO_CURE = " Replacing it further on, with `nan_to_num`, does not cure it."
SKIP_ONE_SAMPLE = Advice(
    NAN, "The standard deviation of one sample is NaN: skip or merge such a batch." + _NO_CURE
)
USE_LOG_SOFTMAX = Advice(
    NAN, "Use `log_softmax` or `log_prob`, or keep the argument above zero." + _NO_CURE
)
PAD_THE_ROOT = Advice(NAN, "Add a small constant under the root." + _NO_CURE)
PAD_THE_DIVISOR = Advice(NAN, "Keep the divisor away from zero." + _NO_CURE)
CLAMP_THE_EXPONENT = Advice(NAN, "Clamp the exponent." + _NO_CURE)
MASK_WITH_A_NUMBER = Advice(
    NAN,
    "Zero times infinity is NaN: mask with a large finite number, or use `torch.where`." + _NO_CURE,
)
CHECK_THE_INPUTS = Advice(NAN, "Check the inputs here, and the learning rate." + _NO_CURE)

# softmax
USE_THE_LAST_DIMENSION = Advice(
    NO_GRAD, "Use `dim=-1`, which is right for one state and for a batch."
)
REMOVE_THE_FIRST_SOFTMAX = Advice(
    NO_GRAD, "Remove the first softmax, or pass the probabilities as `probs=`."
)

# target-network
DEEPCOPY_THE_TARGET = Advice(
    ALIAS, "Make the target with `copy.deepcopy`. Assignment and `.to()` give the same object."
)

# ppo-ratio
STORE_OLD_PROBABILITIES = Advice(
    EPOCHS, "Store the log-probabilities once, when acting, and reuse them in every epoch."
)

ADVICE = {name: advice for name, advice in list(vars().items()) if isinstance(advice, Advice)}
