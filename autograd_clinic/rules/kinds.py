"""The table of kinds: every form that a finding can take, with its level, rank, mark and words.

`{site}` is the line to blame. A rule gives the other fields of a message.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from autograd_clinic.facts.marks import Style

Level = Literal["fault", "suspicion"]


class Rank(IntEnum):
    """Findings are listed in this order."""

    ROOT = 0
    STOPS_BACKWARD = 1
    WRONG_FORMULA = 2
    MISSING_GRADIENT = 3
    BOOKKEEPING = 4
    SYMPTOM = 5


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
    "{site} {changes}, which {loss} (built at {built}) still needs for its backward pass at "
    "{backward}.{silence}",
)

FREED_GRAPH = Form(
    "stale-graph", "fault", Rank.STOPS_BACKWARD, "STALE GRAPH",
    "{site} makes {tensor} with its graph attached. An earlier backward pass at {earlier} freed "
    "that graph, and the one at {backward} needs it again.", "edge",
)
OUTDATED_GRAPH = Form(
    "stale-graph", "fault", Rank.STOPS_BACKWARD, "STALE GRAPH",
    "{site} makes {tensor} with its graph attached. A later update goes back through that graph "
    "at {backward}, though the weights have changed since.", "edge",
)
GROWING_GRAPH = Form(
    "stale-graph", "suspicion", Rank.SYMPTOM, "KEPT WITH ITS GRAPH",
    "{site} makes tensors that are kept with their graphs. They now hold on to the graphs of "
    "{updates} updates, and memory grows with each one.",
)

ATTACHED_TARGET = Form(
    "missing-stop-gradient", "suspicion", Rank.WRONG_FORMULA, "TARGET NOT DETACHED",
    "{site} builds a target that is still attached, so the loss also sends a gradient through the "
    "target into {weights}.", "edge",
)
ATTACHED_COPY = Form(
    "missing-stop-gradient", "suspicion", Rank.WRONG_FORMULA, "TARGET NOT DETACHED",
    "{site} runs a target network with its graph attached, so gradients pile up in {weights}, "
    "which no optimizer holds.", "edge",
)
ATTACHED_ADVANTAGE = Form(
    "missing-stop-gradient", "suspicion", Rank.WRONG_FORMULA, "ADVANTAGE NOT DETACHED",
    "{site} builds an advantage that is still attached, so the policy loss at {product} also "
    "trains {weights}.", "edge",
)

CROSSED_BATCH = Form(
    "broadcast", "suspicion", Rank.WRONG_FORMULA, "BROADCAST TO {size} x {size}",
    "{site} combines {shapes}. They broadcast to {size} x {size}, a table that pairs every sample "
    "with every other, and the loss is built from that table.",
)

STALE_COPY = Form(
    "not-optimized", "fault", Rank.MISSING_GRADIENT, "COPY THAT NEVER CHANGES",
    "{site} {makes} {tensor}, a one-time copy of a weight. The optimizer moves the original, and "
    "the loss goes on reading the copy, which never changes.", "edge",
)
IN_NO_OPTIMIZER = Form(
    "not-optimized", "suspicion", Rank.BOOKKEEPING, "IN NO OPTIMIZER",
    "{site} {builds} `{optimizer}` without {weights}. The backward pass at {backward} gives them "
    "a gradient, but no optimizer holds them, so they never change.",
)
NEVER_STEPPED = Form(
    "not-optimized", "suspicion", Rank.BOOKKEEPING, "NO STEP FOLLOWS",
    "{site} gives {weights} a gradient again and again, but their optimizer never steps.",
)
NEVER_USED = Form(
    "not-optimized", "suspicion", Rank.SYMPTOM, "HOLDS UNUSED WEIGHTS",
    "{site} {builds} `{optimizer}` with {weights}, but {why}, so they never change.",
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
    "gradient from it.", "edge",
)
DRAW_INTO_CRITIC = Form(
    "sampling", "suspicion", Rank.WRONG_FORMULA, "CUT",
    "{site} draws a sample that has no graph, and the loss feeds it to another network. That "
    "network's verdict on the draw cannot reach {weights}.", "cut",
)

NON_FINITE = Form(
    "non-finite", "fault", Rank.WRONG_FORMULA, "FIRST NON-FINITE VALUE",
    "{site} {what}, and it reaches {reaches}.",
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
    "The target therefore moves with every step.",
)

RATIO_OF_ONE = Form(
    "ppo-ratio", "suspicion", Rank.BOOKKEEPING, "RATIO IS ALWAYS 1",
    "{site} takes the old probability from the current policy. The ratio at {ratio} is still "
    "exactly 1 on the same samples after a step, so clipping never limits the update.",
)
# fmt: on

FORMS = tuple(form for form in list(vars().values()) if isinstance(form, Form))
