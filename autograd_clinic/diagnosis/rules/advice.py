"""Every fix that a finding can advise, with the lesson that explains it.

`tests/diagnosis/test_advice.py` follows each one to the letter, on several forms of its fault.
"""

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
ENDS = "14_terminal_mask"
RETURNS = "15_shuffled_returns"
OBSERVATION = "16_observation_destroyed"
CHECKPOINT = "17_checkpoint_cuts_lora"
PENALTY = "18_grpo_loss_and_kl"
SAMPLER = "19_stale_sampler"
METHOD = "20_method"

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
CHECKPOINT_WITHOUT_REENTRY = Advice(CHECKPOINT, "Pass `use_reentrant=False` to the checkpoint.")
USE_A_DIFFERENTIABLE_LOSS = Advice(
    NO_GRAD,
    "Build the loss from a differentiable quantity, such as a log-probability or a Q-value.",
)
ROUND_ONLY_WHEN_ACTING = Advice(
    NO_GRAD, "Leave `{op}` out of the way to the loss, and use it only when acting."
)
AVOID_INFERENCE_MODE = Advice(
    NO_GRAD, "Use `torch.no_grad()` for anything that is trained on later, or clone the tensor."
)
UNFREEZE = Advice(
    NO_GRAD, "Call `requires_grad_(True)` on them before the forward pass of this loss."
)

# overwritten
REBUILD_AFTER_THE_STEP = Advice(
    SHARED,
    "Build {loss} after that step: run its whole forward pass there, starting at {start}.{clear}",
)
STEP_ONCE = Advice(
    SHARED,
    "Add the losses up in the loop. After it, call `zero_grad()`, `backward()` and `step()` once.",
)
MAKE_A_NEW_TENSOR = Advice(
    SHARED, "Make a new tensor instead: `x = x + y` for `x += y`, or clone it first."
)
WRITE_AFTER_BACKWARD = Advice(SHARED, "Move this line below the backward pass at {backward}.")

# stale-graph
_NO_RETAIN = " `retain_graph=True` does not mend this."
DETACH_WHAT_IS_STORED = Advice(
    REPLAY, "Detach it where it is stored, or carried over to the next update." + _NO_RETAIN
)
DETACH_BEFORE_THE_LOOP = Advice(
    EPOCHS, "The loss needs it only as a constant, so detach it here." + _NO_RETAIN
)
DETACH_WHAT_IS_SHARED = Advice(
    SHARED,
    "This loss should not train anything through {shared}. Add `.detach()` where this loss reads "
    "that, at {use}, and nowhere else.",
)
RECOMPUTE_IN_THE_LOOP = Advice(
    EPOCHS,
    "Compute it again for each backward pass, inside the loop. Do not detach it: the loss trains "
    "{behind} through it.",
)
RECOMPUTE_WHAT_IS_STORED = Advice(
    REPLAY,
    "Keep the input instead of the result, and run the network on it in the update that uses it. "
    "Do not detach it: the loss trains {behind} through it.",
)
RECOMPUTE_FOR_THIS_LOSS = Advice(
    SHARED,
    "Give this loss a forward pass of its own: compute {shared} again, just before {use}.{clear}",
)
ADD_THE_LOSSES = Advice(
    SHARED, "Add the two losses, and call `backward()` once on the sum, before any step."
)
EMPTY_THE_LIST = Advice(
    REPLAY,
    "This loss takes in the last update's results again. Empty the list, or reset the sum, after "
    "each update. For a replay, store the inputs instead, and run the network on each batch.",
)
KEEP_RESULTS_APART = Advice(
    SHARED,
    "One tensor ties the graphs of several networks together. Give each network's results a "
    "tensor or a list of their own.",
)
STORE_NUMBERS = Advice(
    REPLAY, "Where it is stored or added up, and only there, use `.detach()` or `.item()`."
)

# missing-stop-gradient
DETACH_THE_TARGET = Advice(
    TARGET, "Compute the target under `torch.no_grad()`, and keep the prediction attached."
)
RUN_THE_COPY_WITHOUT_GRAPH = Advice(TARGET, "Run the target network under `torch.no_grad()`.")
DETACH_THE_ADVANTAGE = Advice(
    ADVANTAGE, "Detach the advantage where it multiplies the log-probability, and only there."
)

# broadcast
SQUEEZE_THE_COLUMN = Advice(
    BROADCAST, "Give both the same shape, usually with `.squeeze(-1)` on the column."
)
KEEP_THE_BATCH = Advice(
    BROADCAST,
    "Keep one log-probability for each sample. Give the distribution and the action the shape "
    "`[batch, action]`, with no bare `.squeeze()`, and sum only over the last dimension.",
)
SUM_OVER_THE_ACTION = Advice(
    BROADCAST, "Sum the log-probability over the action: `.sum(-1, keepdim=True)`."
)

# not-optimized
CREATE_IT_IN_PLACE = Advice(
    OPTIMIZER, "Create the tensor on its final device and type, then build its optimizer."
)
ADD_TO_THE_OPTIMIZER = Advice(
    OPTIMIZER,
    "Give them to `{optimizer}` too. If they are meant to stay fixed, call "
    "`requires_grad_(False)` on them.",
)
REGISTER_THE_LAYERS = Advice(
    OPTIMIZER, "`{owner}.parameters()` leaves them out. Keep them in an `nn.ModuleList`."
)
BUILD_THE_OPTIMIZER_LAST = Advice(
    OPTIMIZER,
    "`{optimizer}` holds {idle} instead. Build it after every layer is in place, from the network "
    "that the loss runs.",
)
RUN_THE_TRAINED_NETWORK = Advice(OPTIMIZER, "Build the loss with {original} here, not the copy.")
CALL_STEP = Advice(OPTIMIZER, "Call the optimizer's `step()` after this backward pass.")
USE_THESE_WEIGHTS = Advice(
    OPTIMIZER,
    "If they should learn, use them in the loss that `{optimizer}` steps on. If not, remove them.",
)

# no-backward
CALL_BACKWARD = Advice(
    PRIMER, "Call `backward()` on their loss, after `zero_grad()` and before this step."
)
REDUCE_THE_LOSS = Advice(TARGET, "Reduce it to one number first, usually with `.mean()`.")

# grad-buffer
CLEAR_EACH_UPDATE = Advice(PRIMER, "Call `{optimizer}.zero_grad()` {when}.")
CLEAR_FIRST = Advice(
    PRIMER, "Move this line above the update's first `backward()`, outside any loop that adds up."
)
CLEAR_BEFORE_THEIR_OWN = Advice(
    SHARED, "Call `{optimizer}.zero_grad()` just before their own backward pass, at {own}."
)
LIMIT_THE_BACKWARD = Advice(
    SHARED, "Pass `inputs=` to this `backward()`, with a list of {upstream} alone."
)

# sampling
USE_SAMPLE = Advice(SAMPLING, "Draw with `sample()`, or detach the action before `log_prob`.")
DETACH_FOR_LOG_PROB = Advice(
    SAMPLING,
    "Detach the action where it goes into `log_prob`. The rest of the loss needs it attached.",
)
USE_RSAMPLE = Advice(
    SAMPLING, "Draw with `rsample()`, or for a discrete choice with `F.gumbel_softmax`."
)
SPLIT_THE_DRAW = Advice(
    SAMPLING, "Draw with `rsample()`, and detach the action only where it goes into `log_prob`."
)

# non-finite
_NO_CURE = " `nan_to_num` on the loss does not cure it."
SKIP_ONE_SAMPLE = Advice(
    NAN, "The standard deviation of one sample is NaN: skip or merge such a batch." + _NO_CURE
)
USE_LOG_SOFTMAX = Advice(
    NAN, "Use `log_softmax` or `log_prob`, or keep the argument above zero." + _NO_CURE
)
PAD_THE_ROOT = Advice(
    NAN, "Keep what is under the root above zero, as with `.clamp(min=1e-8)`." + _NO_CURE
)
PAD_THE_DIVISOR = Advice(NAN, "Keep the divisor away from zero, as with `+ 1e-8`." + _NO_CURE)
CLAMP_THE_EXPONENT = Advice(NAN, "Clamp the exponent, as with `.clamp(max=20)`." + _NO_CURE)
MASK_WITH_A_NUMBER = Advice(
    NAN, "Zero times infinity is NaN: mask with a large finite number, such as -1e8." + _NO_CURE
)
CHECK_THE_INPUTS = Advice(
    NAN, "Keep this line's inputs finite, and within what it can take." + _NO_CURE
)

# softmax
USE_THE_LAST_DIMENSION = Advice(
    NO_GRAD, "Use `dim=-1`, which is right for one state and for a batch."
)
REMOVE_THE_FIRST_SOFTMAX = Advice(
    NO_GRAD, "Give it the numbers from before the first softmax, which are the logits."
)

# target-network
DEEPCOPY_THE_TARGET = Advice(
    ALIAS, "Make the target with `copy.deepcopy`. Assignment and `.to()` give the same object."
)
COPY_THE_NUMBERS = Advice(
    ALIAS, "Copy the numbers with `.data.copy_(...)`. Assigning to `.data` shares the memory."
)
SYNC_FROM_THE_TRAINED_NETWORK = Advice(
    ALIAS, "Read from the network that is trained, and write into the target."
)

# ppo-ratio
STORE_OLD_PROBABILITIES = Advice(
    EPOCHS,
    "Store the old policy's numbers once, without a graph and before the first epoch, and reuse "
    "them in every epoch.",
)

ADVICE = {name: advice for name, advice in list(vars().items()) if isinstance(advice, Advice)}
