"""Each notebook, described once and in reading order.

Tests, scripts and the site read this. `scripts/index.py` writes the indexes from it.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Error:
    """A message of PyTorch's. `shown` is Markdown for the index, where `fragment` will not do.

    The site knows it by any one of its `marks`, which cover its older wordings too, and of which
    only the letters count. Where several lessons have it, `lead` numbers the one to read first.
    """

    fragment: str
    marks: tuple[str, ...]
    lead: str = ""
    shown: str = ""


@dataclass(frozen=True)
class Reproduction:
    """What the notebook calls the code with the bug, its finding, and what it raises."""

    function: str
    kind: str
    raises: Error | None = None


@dataclass(frozen=True)
class Entry:
    name: str  # the notebook's file name, without `.ipynb`
    title: str
    you_see: str
    stage: str = ""  # its part of the route; a notebook in a stage is a lesson, and trains an agent
    errors: tuple[Error, ...] = ()
    symptoms: tuple[str, ...] = ()
    reproduction: Reproduction | None = None
    topics: str = ""  # more words by which the site's finder tells it from its neighbours
    clues: tuple[str, ...] = ()  # in a traceback, these put it ahead of an error's lead

    @property
    def number(self) -> str:
        return self.name[:2]

    @property
    def file_name(self) -> str:
        return f"{self.name}.ipynb"


CUTS = "Graphs that are cut, or not cut"
SILENT = "Wrong gradients with no error"
STALE = "Graphs that live too long"
NUMBERS = "Numbers, samples and optimizers"
DATA = "A healthy graph, and the wrong data"
LANGUAGE = "Language models"

NO_GRAD_FN = Error(
    "element 0 of tensors does not require grad and does not have a grad_fn",
    ("does not require grad and", "tensors does not require grad", "does not have a grad_fn"),
    lead="01",
)
NO_GRAPH_NODES = Error(
    "there are no graph nodes that require computing gradients", ("no graph nodes that require",)
)
ATTACHED_TARGET = Error(
    "the derivative for 'target' is not implemented",
    (
        "derivative for 'target'",
        "with respect to argument 'target'",
        "don't compute the gradient w.r.t. targets",
    ),
)
NOT_A_SCALAR = Error(
    "grad can be implicitly created only for scalar outputs",
    ("only for scalar outputs", "grad can be implicitly created"),
)
TARGET_SIZE = Error(
    "Using a target size that is different to the input size",
    ("Using a target size", "different to the input size"),
)
IN_PLACE = Error(
    "one of the variables needed for gradient computation has been modified by an inplace "
    "operation",
    (
        "modified by an inplace operation",
        "variables needed for gradient computation",
        "is at version 2; expected version 1",
    ),
    lead="05",
)
SECOND_TIME = Error(
    "Trying to backward through the graph a second time",
    ("through the graph a second time", "have already been freed"),
    lead="09",
)
OUT_OF_MEMORY = Error(
    "out of memory",
    ("out of memory", "can't allocate memory", "DefaultCPUAllocator"),
    shown="`CUDA out of memory` or `can't allocate memory`, after updates that worked",
)
INVALID_VALUES = Error(
    "but found invalid values",
    ("found invalid values", "has invalid values", "to satisfy the constraint"),
    shown="`Expected parameter logits` or `loc` `to satisfy the constraint, but found invalid "
    "values`",
)
INVALID_PROBABILITIES = Error(
    "probability tensor contains either inf, nan or element < 0",
    ("probability tensor contains", "invalid multinomial distribution"),
)
NAN_GRADIENT = Error("returned nan values in its 0th output", ("returned nan values",))
NON_LEAF = Error("can't optimize a non-leaf Tensor", ("optimize a non-leaf",))
NO_INPUT_REQUIRES_GRAD = Error(
    "None of the inputs have requires_grad=True", ("None of the inputs have requires_grad",)
)

NEVER_CHANGE = "The weights never change, or `.grad` is `None`"
ONLY_THE_CRITIC = "The critic learns and the actor does not"
WRONG_VALUES = "Values or Q-values are wrong, or larger than any possible return"
NO_PROGRESS = "The return stays at that of random play, or below"
FLAT_REWARD = "A language model's reward stays flat"
PERFECT_GRAPH = "The graph is perfect, and the agent learns the wrong thing"

CATALOGUE = (
    Entry(
        "00_start_here",
        "Start here",
        "An index by error and symptom, how to read a graph, and a glossary",
    ),
    Entry(
        "01_a2c_no_grad",
        "`no_grad` round the forward pass",
        "`does not require grad and does not have a grad_fn`",
        CUTS,
        errors=(NO_GRAD_FN,),
        symptoms=(NEVER_CHANGE, ONLY_THE_CRITIC, "Action probabilities do not add up to 1"),
        reproduction=Reproduction("reported_update", "cut-graph", NO_GRAD_FN),
        topics="A2C actor-critic policy gradient softmax gradcheck no_grad",
    ),
    Entry(
        "02_td_data",
        "`.data` and `Variable`",
        "The same error, or weights that never move",
        CUTS,
        errors=(NO_GRAD_FN, NO_GRAPH_NODES),
        symptoms=(NEVER_CHANGE, WRONG_VALUES),
        reproduction=Reproduction("reported_update", "cut-graph", NO_GRAD_FN),
        topics="TD temporal difference value function item numpy old tutorial",
        clues=(".data", "Variable(", ".item()", ".numpy()"),
    ),
    Entry(
        "03_dqn_target_attached",
        "An attached DQN target",
        "Gradients in the target network, in a report with other bugs too",
        CUTS,
        errors=(ATTACHED_TARGET, NOT_A_SCALAR),
        symptoms=(
            "The target network has a gradient",
            "The agent never learns to avoid a crash",
            PERFECT_GRAPH,
        ),
        reproduction=Reproduction("attached_update", "missing-stop-gradient"),
        topics="DQN target network driving car collision lane",
    ),
    Entry(
        "06_broadcast_in_loss",
        "`[B]` against `[B, 1]`",
        "An actor that learns badly or not at all, or a flat critic",
        SILENT,
        errors=(TARGET_SIZE,),
        symptoms=(ONLY_THE_CRITIC, "The critic gives every state the same value"),
        reproduction=Reproduction("reported_update", "broadcast"),
        topics="A2C critic shape broadcast squeeze constant mean average",
    ),
    Entry(
        "07_advantage_attached",
        "An attached advantage",
        "Values above any possible return, and an agent that avoids its goal",
        SILENT,
        symptoms=(WRONG_VALUES, "The agent avoids its goal"),
        reproduction=Reproduction("reported_update", "missing-stop-gradient"),
        topics="A2C advantage detach critic too high overestimates wanders maze grid",
    ),
    Entry(
        "08_target_is_online",
        "The target is the online network",
        "Q-values that run away",
        SILENT,
        symptoms=(WRONG_VALUES,),
        reproduction=Reproduction("ReportedAgent", "target-network"),
        topics="DQN Q-values diverge explode target network sync copy",
    ),
    Entry(
        "09_ppo_freed_graph",
        "PPO's freed graph",
        "A crash in the second epoch",
        STALE,
        errors=(IN_PLACE, SECOND_TIME),
        symptoms=("PPO's ratio is 1 in every epoch",),
        reproduction=Reproduction("reported_update", "stale-graph", SECOND_TIME),
        topics="PPO second epochs retain_graph clipping negative values",
    ),
    Entry(
        "04_lstm_state_in_replay",
        "LSTM state in the replay",
        "`backward through the graph a second time`",
        STALE,
        errors=(IN_PLACE, SECOND_TIME, OUT_OF_MEMORY),
        symptoms=("Memory use grows with every step", "A recurrent agent remembers nothing"),
        reproduction=Reproduction("reported_round", "stale-graph", IN_PLACE),
        topics="LSTM GRU RNN DRQN recurrent hidden state replay buffer leak episode GPU second",
        clues=("LSTM", "GRU", "RNN", "recurrent"),
    ),
    Entry(
        "05_ppo_shared_encoder",
        "A step between backward passes",
        "`modified by an inplace operation`",
        STALE,
        errors=(IN_PLACE,),
        symptoms=("PPO's ratio is not 1 before the first step",),
        reproduction=Reproduction("reported_update", "overwritten", IN_PLACE),
        topics="PPO shared encoder two optimizers transformer inplace version dropout",
    ),
    Entry(
        "10_nan_one_sample",
        "A minibatch of one",
        "NaN, a rollout later",
        NUMBERS,
        errors=(INVALID_VALUES, INVALID_PROBABILITIES, NAN_GRADIENT),
        symptoms=("The loss or the weights turn into NaN",),
        reproduction=Reproduction("reported_update", "non-finite"),
        topics="PPO NaN inf minibatch std normalize advantage",
    ),
    Entry(
        "11_sample_or_rsample",
        "`sample` or `rsample`",
        "An actor that moves and never improves",
        NUMBERS,
        symptoms=(ONLY_THE_CRITIC,),
        reproduction=Reproduction("reported_actor_step", "sampling"),
        topics="SAC continuous actions Gaussian reparameterization Pendulum",
    ),
    Entry(
        "12_optimizer_wrong_tensor",
        "The optimizer holds another tensor",
        "A temperature that is stuck, only on a GPU",
        NUMBERS,
        errors=(NON_LEAF,),
        symptoms=(NEVER_CHANGE, "SAC's temperature never moves, or it only fails on a GPU"),
        reproduction=Reproduction("reported_set_up", "not-optimized"),
        topics="SAC alpha entropy temperature GPU CUDA CPU device parameter leaf",
    ),
    Entry(
        "14_terminal_mask",
        "Where an episode ends",
        "Q-values that only grow, or that a time limit holds down",
        DATA,
        symptoms=(
            WRONG_VALUES,
            NO_PROGRESS,
            "The agent never learns to avoid a crash",
            "Values are too low in a task with a time limit (`terminated` or `truncated`?)",
            PERFECT_GRAPH,
        ),
        reproduction=Reproduction("reported_update", "episode-end"),
        topics="DQN done terminal mask truncated episode ends Gymnasium CartPole",
    ),
    Entry(
        "15_shuffled_returns",
        "Returns from shuffled steps",
        "A PPO that stopped learning, at any learning rate",
        DATA,
        symptoms=(NO_PROGRESS, "It stopped learning when the buffer changed", PERFECT_GRAPH),
        reproduction=Reproduction("reported_update", "returns"),
        topics="PPO shuffle minibatch buffer returns GAE learning rate hyperparameters refactor",
    ),
    Entry(
        "16_observation_destroyed",
        "The network sees something else",
        "An agent from Atari that cannot learn CartPole",
        DATA,
        symptoms=(
            NO_PROGRESS,
            "The critic gives every state the same value",
            "The agent takes the same action in every state",
            "It worked on one environment, and fails on another",
        ),
        reproduction=Reproduction("reported_input", "observation"),
        topics="DQN Atari Pong Breakout pixels uint8 observations ported CartPole",
    ),
    Entry(
        "17_checkpoint_cuts_lora",
        "A checkpoint cuts off LoRA",
        "`None of the inputs have requires_grad=True`, or adapters that stay at zero",
        LANGUAGE,
        errors=(NO_GRAD_FN, NO_INPUT_REQUIRES_GRAD),
        symptoms=(NEVER_CHANGE, FLAT_REWARD, "LoRA adapters do not learn with checkpointing on"),
        reproduction=Reproduction("reported_update", "cut-graph", NO_GRAD_FN),
        topics="LLM LoRA PEFT adapters gradient checkpointing fine-tuning memory",
        clues=("LoRA", "PEFT", "checkpoint"),
    ),
    Entry(
        "18_grpo_loss_and_kl",
        "GRPO's loss of 0, and its KL penalty",
        "A loss of 0 that is fine, and a penalty that does nothing",
        LANGUAGE,
        symptoms=(
            "GRPO's loss is 0, or rises as it learns",
            "The KL divergence grows, whatever beta is",
            "The gradient's norm is exactly 0",
        ),
        reproduction=Reproduction("reported_update", "sampling"),
        topics="LLM GRPO TRL KL penalty beta reference drift",
    ),
    Entry(
        "19_stale_sampler",
        "The sampler keeps the old weights",
        "A flat reward, only with LoRA and a separate sampler",
        LANGUAGE,
        symptoms=(
            FLAT_REWARD,
            "PPO's ratio is not 1 before the first step",
            "It learns without vLLM, and not with it",
        ),
        reproduction=Reproduction("reported_sync", "rollout-mismatch"),
        topics="LLM GRPO LoRA vLLM sampler generation completions sync",
    ),
    Entry(
        "20_method",
        "A method for any bug",
        "The graph, the data, the vital signs, and six probe environments",
        symptoms=("None of these",),
    ),
    Entry("13_clinic", "The clinic", "Ten broken agents, each with only a curve or a traceback"),
)

PRIMER, METHOD, CLINIC = CATALOGUE[0], *CATALOGUE[-2:]
BY_NUMBER = tuple(sorted(CATALOGUE, key=lambda entry: entry.number))
LESSONS = tuple(entry for entry in BY_NUMBER if entry.stage)
