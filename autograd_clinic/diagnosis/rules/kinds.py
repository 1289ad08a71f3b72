"""The table of kinds: every form that a finding can take, with its level, rank, mark and words.

`{site}` is the line to blame. A rule gives the other fields of a message.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from autograd_clinic.diagnosis.facts.marks import Style

Level = Literal["fault", "suspicion"]


class Rank(IntEnum):
    """Findings are listed in this order."""

    ROOT = 0
    STOPS_BACKWARD = 1
    WRONG_FORMULA = 2
    MISSING_GRADIENT = 3
    BOOKKEEPING = 4
    WRONG_NUMBERS = 5
    SYMPTOM = 6
    WASTE = 7


@dataclass(frozen=True, eq=False)
class Form:
    kind: str
    level: Level
    rank: Rank
    title: str
    message: str
    style: Style = "box"


# fmt: off
LOSS_CUT_OFF = Form(
    "cut-graph", "fault", Rank.STOPS_BACKWARD, "CUT",
    "{site} {what}, so the loss has no path back to {weights}.", "cut",
)
WEIGHTS_CUT_OFF = Form(
    "cut-graph", "suspicion", Rank.MISSING_GRADIENT, "CUT",
    "{site} {what}, so no gradient reaches {weights}.", "cut",
)
TERM_CUT_OFF = Form(
    "cut-graph", "suspicion", Rank.MISSING_GRADIENT, "CUT",
    "{site} {what}, so the loss term built at {term} is a constant and trains nothing. The other "
    "terms still have a graph, so no error is raised.", "cut",
)
PREDICTION_CUT_OFF = Form(
    "cut-graph", "suspicion", Rank.MISSING_GRADIENT, "CUT",
    "{site} {what}, so the prediction learns nothing, and the target is trained in its place.",
    "cut",
)
VERDICT_CUT_OFF = Form(
    "cut-graph", "suspicion", Rank.MISSING_GRADIENT, "CUT",
    "{site} {what}, so the loss term built at {term} cannot train {weights}. They still learn from "
    "the other terms, so no error is raised.", "cut",
)
ALL_FROZEN = Form(
    "cut-graph", "fault", Rank.STOPS_BACKWARD, "FROZEN",
    "{site} {does} {weights} with `requires_grad` off, so the loss has no graph.",
)
FLAT_OPERATION = Form(
    "cut-graph", "fault", Rank.MISSING_GRADIENT, "CUT",
    "{site} uses `{op}`, whose gradient is zero everywhere, so {weights} get only zeros.", "cut",
)
INFERENCE_TENSOR = Form(
    "cut-graph", "fault", Rank.STOPS_BACKWARD, "INFERENCE TENSOR",
    "{site} makes {tensor} in inference mode, and {use} then needs it for training, which "
    "autograd refuses.",
)

OVERWRITTEN = Form(
    "overwritten", "fault", Rank.STOPS_BACKWARD, "OVERWRITTEN",
    "{site} {changes}. The backward pass at {backward} still needs the old numbers, because {loss} "
    "(built at {built}) was computed from them.{silence}", "write",
)

FREED_GRAPH = Form(
    "stale-graph", "fault", Rank.STOPS_BACKWARD, "STALE GRAPH",
    "{site} makes {tensor} with its graph attached. An earlier backward pass at {earlier} freed "
    "that graph, and the one at {backward} needs it again.", "stale",
)
OUTDATED_GRAPH = Form(
    "stale-graph", "fault", Rank.STOPS_BACKWARD, "STALE GRAPH",
    "{site} makes {tensor} with its graph attached. A later update goes back through that graph "
    "at {backward}, though the weights have changed since.", "stale",
)
GROWING_GRAPH = Form(
    "stale-graph", "suspicion", Rank.SYMPTOM, "KEPT WITH ITS GRAPH",
    "{site} makes tensors that are kept with their graphs. They now hold on to the graphs of "
    "{updates} updates, and memory grows with each one.",
)

ATTACHED_TARGET = Form(
    "missing-stop-gradient", "suspicion", Rank.WRONG_FORMULA, "TARGET NOT DETACHED",
    "{site} builds a target that is still attached, so the loss also sends a gradient through the "
    "target into {weights}.", "leak",
)
_WASTED = (
    ", so gradients pile up in {weights}. No step uses them, so this changes no update: it only "
    "costs time and memory."
)
WASTEFUL_TARGET = Form(
    "missing-stop-gradient", "suspicion", Rank.WASTE, "TARGET NOT DETACHED",
    "{site} builds a target that is still attached" + _WASTED, "leak",
)
ATTACHED_COPY = Form(
    "missing-stop-gradient", "suspicion", Rank.WASTE, "TARGET NOT DETACHED",
    "{site} runs a target network with its graph attached" + _WASTED, "leak",
)
ATTACHED_ADVANTAGE = Form(
    "missing-stop-gradient", "suspicion", Rank.WRONG_FORMULA, "ADVANTAGE NOT DETACHED",
    "{site} builds an advantage that is still attached, so the policy loss at {product} also "
    "trains {weights}.", "leak",
)

CROSSED_BATCH = Form(
    "broadcast", "suspicion", Rank.WRONG_FORMULA, "BROADCAST TO {size} x {size}",
    "{site} combines {shapes}. They broadcast to {size} x {size}, a table that pairs every sample "
    "with every other, and the loss is built from that table.", "shapes",
)
JOINT_LOG_PROBABILITY = Form(
    "broadcast", "suspicion", Rank.WRONG_FORMULA, "ONE NUMBER AGAINST {size}",
    "{site} sets one log-probability, of the whole batch, against {size} old ones. Every sample "
    "gets the same numerator in its ratio.", "shapes",
)
UNSUMMED_LOG_PROBABILITY = Form(
    "broadcast", "suspicion", Rank.WRONG_FORMULA, "BROADCAST TO {shape}",
    "{site} combines a column with a log-probability of shape {shape}, one for each dimension of "
    "the action. Each prediction is then pulled towards {size} targets.", "shapes",
)

STALE_COPY = Form(
    "not-optimized", "fault", Rank.MISSING_GRADIENT, "COPY THAT NEVER CHANGES",
    "{site} {makes} {tensor}, a one-time copy of a weight. The optimizer moves the original, and "
    "the loss goes on reading the copy, which never changes.", "copy",
)
IN_NO_OPTIMIZER = Form(
    "not-optimized", "suspicion", Rank.BOOKKEEPING, "IN NO OPTIMIZER",
    "{site} {builds} `{optimizer}` without {weights}. The backward pass at {backward} gives them "
    "a gradient, but no optimizer holds them, so they never change.",
)
RUNS_THE_COPY = Form(
    "not-optimized", "suspicion", Rank.MISSING_GRADIENT, "RUNS THE COPY",
    "{site} builds the loss with {copy}, which are copies that no optimizer holds. `{optimizer}` "
    "holds {original}, which get no gradient, so nothing learns.",
)
NEVER_STEPPED = Form(
    "not-optimized", "suspicion", Rank.BOOKKEEPING, "NO STEP FOLLOWS",
    "{site} gives {weights} a gradient again and again, but their optimizer never steps.",
)
STEPS_STOP = Form(
    "not-optimized", "suspicion", Rank.BOOKKEEPING, "NO STEP FOLLOWS ANY MORE",
    "{site} trained {weights} at first. But the gradients of its last {count} backward passes "
    "were cleared before any step used them, so learning has stopped.",
)
NEVER_USED = Form(
    "not-optimized", "suspicion", Rank.SYMPTOM, "HOLDS UNUSED WEIGHTS",
    "{site} {builds} `{optimizer}` with {weights}, but {why}, so they never change.",
)

NO_BACKWARD_AT_ALL = Form(
    "no-backward", "fault", Rank.SYMPTOM, "STEP WITH NO GRADIENT",
    "{site} calls `{optimizer}.step()` again and again, but no backward pass runs. With no "
    "gradient, {weights} never change.",
)
STEP_WITHOUT_GRADIENT = Form(
    "no-backward", "suspicion", Rank.SYMPTOM, "STEP WITH NO GRADIENT",
    "{site} calls `{optimizer}.step()`, but finds no gradient on {weights}, so they never change.",
)
GRADIENTS_STOP = Form(
    "no-backward", "suspicion", Rank.SYMPTOM, "NO GRADIENT ANY MORE",
    "{site} calls `{optimizer}.step()`, which trained {weights} at first. But the last {count} "
    "steps found no gradient, so learning has stopped.",
)
NOT_A_SCALAR = Form(
    "no-backward", "fault", Rank.STOPS_BACKWARD, "NOT ONE NUMBER",
    "{site} asks for the gradient of {loss} (built at {built}), which has shape {shape}. A "
    "backward pass can only start from one number.",
)

NEVER_CLEARED = Form(
    "grad-buffer", "fault", Rank.BOOKKEEPING, "GRADIENT NEVER CLEARED",
    "{site} leaves a gradient on {weights} that nothing clears. `{optimizer}.step()` at {step} "
    "applies it again in later updates.",
)
ALWAYS_ERASED = Form(
    "grad-buffer", "fault", Rank.BOOKKEEPING, "CLEARED BEFORE THE STEP",
    "{site} clears the gradient that {backward} gave {weights}, before `{optimizer}.step()` at "
    "{step} can use it.",
)
PARTLY_ERASED = Form(
    "grad-buffer", "suspicion", Rank.BOOKKEEPING, ALWAYS_ERASED.title, ALWAYS_ERASED.message
)
LEFT_OVER = Form(
    "grad-buffer", "suspicion", Rank.BOOKKEEPING, "LEAVES A STRAY GRADIENT",
    "{site} trains {upstream}, and on the way leaves a gradient on {weights}. "
    "`{optimizer}.step()` at {step} applies it with their own.",
)

ATTACHED_DRAW = Form(
    "sampling", "suspicion", Rank.WRONG_FORMULA, "DRAW NOT DETACHED",
    "{site} draws an action that stays attached, and the loss weighs its log-probability by a "
    "return. The path through the action cancels the path through the mean, so the mean gets no "
    "gradient from it.", "leak",
)
DRAW_INTO_CRITIC = Form(
    "sampling", "suspicion", Rank.WRONG_FORMULA, "CUT",
    "{site} draws a sample that passes no gradient, and the loss feeds it to another network. "
    "That network's verdict on the draw cannot reach {weights}.", "cut",
)

NON_FINITE = Form(
    "non-finite", "fault", Rank.WRONG_FORMULA, "FIRST NON-FINITE VALUE",
    "{site} {what}, and it reaches {reaches}.", "spread",
)

SOFTMAX_OVER_BATCH = Form(
    "softmax", "suspicion", Rank.WRONG_FORMULA, "SOFTMAX OVER THE BATCH",
    "{site} takes a softmax over dimension {dim} of shape {shape}. That normalises across the "
    "samples of a batch, so no sample's probabilities add up to 1.",
)
SECOND_SOFTMAX = Form(
    "softmax", "suspicion", Rank.WRONG_FORMULA, "SECOND SOFTMAX",
    "{site} treats its input as logits, but {first} has already made probabilities of it. A "
    "second softmax keeps the policy close to uniform.",
)

SYNCED_WITH_ITSELF = Form(
    "target-network", "fault", Rank.MISSING_GRADIENT, "SYNCED WITH ITSELF",
    "{site} copies {weights} onto themselves: the source and the destination are the same memory. "
    "The target therefore moves with every step.", "alias",
)
ALIASED_TARGET = Form(
    "target-network", "fault", Rank.MISSING_GRADIENT, "NO COPY IS MADE",
    "{site} gives {weights} a second name, and makes no copy. So {sync} copies them onto "
    "themselves, and the target moves with every step.", "alias",
)
SHARED_MEMORY = Form(
    "target-network", "fault", Rank.MISSING_GRADIENT, "SHARES MEMORY",
    "{site} points {weights} at the memory of weights that are trained, so they move with every "
    "step.",
)
COPY_LOADS_ITSELF = Form(
    "target-network", "fault", Rank.MISSING_GRADIENT, "SYNCED WITH ITSELF",
    "{site} copies {weights} onto themselves. The targets come from {target}, which never "
    "follow the network that is trained.",
)
SYNCED_BACKWARDS = Form(
    "target-network", "suspicion", Rank.MISSING_GRADIENT, "SYNCED THE WRONG WAY",
    "{site} writes into {weights}, which are trained, from {target}, which give the targets. That "
    "undoes what was learned, and the target never moves.",
)

RATIO_OF_ONE = Form(
    "ppo-ratio", "suspicion", Rank.BOOKKEEPING, "RATIO IS ALWAYS 1",
    "{site} takes the old probability from the current policy. The ratio at {ratio} is still "
    "exactly 1 on the same samples after a step, so clipping never limits the update.",
)
# fmt: on

# For a kind of cause, what may be listed under it as its result, if the same weights are at stake.
_STARVING = (NEVER_USED, STEP_WITHOUT_GRADIENT, WEIGHTS_CUT_OFF)
RESULTS = {
    "cut-graph": _STARVING,
    "sampling": _STARVING,
    "not-optimized": _STARVING,
    "stale-graph": (ATTACHED_ADVANTAGE, ATTACHED_TARGET, WASTEFUL_TARGET, GROWING_GRAPH),
    "missing-stop-gradient": (FREED_GRAPH, NEVER_CLEARED, LEFT_OVER),
}

FORMS = tuple(form for form in list(vars().values()) if isinstance(form, Form))
