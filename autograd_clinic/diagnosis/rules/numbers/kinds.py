"""The forms of the findings that rest on numbers, each with its advice."""

from autograd_clinic.diagnosis.rules.advice import (
    ALIAS,
    ENDS,
    METHOD,
    OBSERVATION,
    PENALTY,
    RETURNS,
    SAMPLER,
    TARGET,
    Advice,
)
from autograd_clinic.diagnosis.rules.kinds import Form, Level, Rank

Kind = tuple[Form, Advice]
FORMS: list[Form] = []


def _kind(kind: str, level: Level, lesson: str, title: str, message: str, fix: str) -> Kind:
    FORMS.append(Form(kind, level, Rank.WRONG_NUMBERS, title, message))
    return FORMS[-1], Advice(lesson, fix)


# fmt: off
NEVER_ADVANCED = _kind(
    "observation", "fault", OBSERVATION, "OLD OBSERVATION",
    "{site} gives the network an old observation. In {count} steps the environment showed a new "
    "one, and the network got {which}.",
    "After each `step`, make the network's input again from the observation that it returned.",
)
RESET_IGNORED = _kind(
    "observation", "fault", OBSERVATION, "NEW START IGNORED",
    "{site} begins a new episode, but its observation is not used. In {count} episodes, the first "
    "step was taken for the last observation of the episode before.",
    "Keep what it returns, as in `obs, _ = env.reset()`, and make the network's input from that.",
)
DESTROYED = _kind(
    "observation", "fault", OBSERVATION, "CAST TO WHOLE NUMBERS",
    "{site} gives the network observations that have been cast to whole numbers. The environment "
    "showed {shown} different ones, and only {left} came through.",
    "Keep them as `float32` all the way, in any buffer too. A cast to bytes suits only pixels.",
)
ALIASED = _kind(
    "observation", "fault", OBSERVATION, "OBSERVATIONS OVERWRITTEN",
    "{site} trains on observations that changed after they were stored. In {count} of {total} rows "
    "it got the newest observation or an episode's last.{reuse}",
    "Store a copy, as in `obs.copy()`. `torch.from_numpy` and `torch.as_tensor` make none.",
)
SAME_STATE = _kind(
    "observation", "fault", OBSERVATION, "NEXT STATE IS THE STATE",
    "{site} computes the next state's value from the row's own observation. The two are the same "
    "in {count} of {total} rows, although the environment moved on.{reuse}",
    "Store the step before `obs = next_obs`, with a copy of each, and bootstrap from `next_obs`.",
)
RESET_AS_NEXT = _kind(
    "observation", "suspicion", ENDS, "NEXT STATE IS A NEW START",
    "{site} computes the next state's value from the start of the next episode, in {count} rows "
    "that hit a time limit. The environment had already reset itself.",
    "For those rows use the last observation: `info[\"final_obs\"]`, or in Stable-Baselines3 "
    "`info[\"terminal_observation\"]`. With a single environment, store the step before `reset`.",
)

NO_RESET = _kind(
    "episode-end", "fault", ENDS, "NO RESET",
    "{site} goes on stepping an episode that is over. {count} of {total} steps came after its end, "
    "with no `reset` in between.",
    "Call `obs, _ = env.reset()` whenever `terminated or truncated`.",
)
NO_MASK = _kind(
    "episode-end", "fault", ENDS, "NO TERMINAL MASK",
    "{site} adds a next state's value where there is no next state. {count} rows ended an episode; "
    "their reward was {rewards}, and their targets were {targets}.",
    "Multiply the next state's value by `1 - terminated`.",
)
INVERTED_MASK = _kind(
    "episode-end", "fault", ENDS, "MASK THE WRONG WAY ROUND",
    "{site} adds the next state's value only where the episode has ended. It did so in {count} "
    "such rows, and in none of the {others} rows whose episode went on.",
    "Multiply the next state's value by `1 - terminated`, and check that the stored flag is true "
    "at an episode's end.",
)
TIME_LIMIT = _kind(
    "episode-end", "suspicion", ENDS, "TIME LIMIT AS TERMINATION",
    "{site} takes a time limit for the end of the task. {count} rows were only truncated, and "
    "their targets ({targets}) leave out the next state's value, which the other rows have.",
    "Mask the next state's value with `terminated` alone, and keep `terminated or truncated` for "
    "resetting. If the limit is part of the task, put the time left in the observation.",
)
ENDS_NOT_STORED = _kind(
    "episode-end", "fault", TARGET, "LAST STEPS NEVER TRAINED ON",
    "{site} never gets an episode's last step into a batch. {ends} episodes terminated, so about "
    "{due} rows should have been last steps. None was, and the agent never learns of an end.",
    "Store each step before you check whether the episode is over.",
)
RESET_STEPS_STORED = _kind(
    "episode-end", "suspicion", ENDS, "RESET STEPS TRAINED ON",
    "{site} leads to {count} rows that are no real steps. After an episode's end, this environment "
    "spends the next `step` on a reset: it ignores the action, and jumps to a new start.",
    "Remember `terminated | truncated`, and leave those copies' next step out of the buffer or the "
    "loss. Or make the vector environment with `AutoresetMode.SAME_STEP`.",
)

GREEDY_CREDITED = _kind(
    "misaligned", "fault", TARGET, "NOT THE ACTION TAKEN",
    "{site} trains the {extreme} output of each state, whichever action was taken. It was another "
    "action's in {count} of {total} rows.",
    "Pick the output of the action that was taken, as in `q.gather(1, action[:, None])`.",
)
SHIFTED = _kind(
    "misaligned", "fault", RETURNS, "ONE STEP OUT OF LINE",
    "{site} pairs each observation with the {what} of the step {which} it. So {count} of "
    "{total} rows have another than their own.",
    "Keep each action and reward with the observation that the action was chosen for.",
)
UNRELATED = _kind(
    "misaligned", "suspicion", RETURNS, "COLUMNS OUT OF LINE",
    "{site} pairs observations with {what} that are not theirs, in {count} of {total} rows.",
    "Store the action that was sent to the environment. Index, shuffle and reshape every column "
    "of a batch in the same way.",
)

BACKWARDS_RETURNS = _kind(
    "returns", "suspicion", RETURNS, "RETURNS IN REVERSE",
    "{site} leads to returns in the wrong order. In {count} batches they are those of a discount "
    "of {discount}, with time running the wrong way.{or_sign}",
    "Add the rewards up from the last step to the first, then put the results back in the order of "
    "the steps, as with `returns.insert(0, total)`.",
)
WRONG_NEIGHBOURS = _kind(
    "returns", "fault", RETURNS, "STEPS OUT OF ORDER",
    "{site} adds up returns over steps that do not follow each other. Each takes in {carry} times "
    "the next row's, and in {count} of {total} rows that is not the next step of its episode.",
    "Compute returns for each environment by itself, in the order of time. Shuffle afterwards.",
)
LEAKING_RETURNS = _kind(
    "returns", "suspicion", RETURNS, "RETURNS CROSS EPISODES",
    "{site} lets returns run on across the end of an episode. {count} last steps each took in "
    "{carry} times the number of the next episode's first step.",
    "Multiply what is carried over by `1 - ended`, where `ended` is `terminated or truncated` of "
    "the same step.",
)
MEAN_FOR_SUM = _kind(
    "returns", "suspicion", METHOD, "MEAN FOR A SUM",
    "{site} weighs {choices} values by probabilities that add up to 1, and then takes their mean. "
    "So the target gets the next state's value divided by {choices}.",
    "Use `.sum(-1)`: the probabilities already make it an average.",
)


def _wrong_sign(evidence: str) -> Kind:
    message = "{site} builds a loss that makes the policy worse. " + evidence
    fix = "An optimizer makes the loss smaller, so it must be minus what should grow. Negate it."
    return _kind("direction", "suspicion", METHOD, "WRONG SIGN", message, fix)


AGAINST_THE_ADVANTAGE = _wrong_sign(
    "In {count} rows, an action that did better than the critic expected was made less likely, or "
    "a worse one more likely."
)
AGAINST_THE_RETURN = _wrong_sign(
    "In {count} batches, the more reward an action led to, the harder it was pushed down."
)
AGAINST_THE_CRITIC = _wrong_sign(
    "In {count} batches, it moved every action towards a worse verdict from the critic."
)
WORST_ACTION = _kind(
    "direction", "suspicion", METHOD, "ACTS ON THE WORST ACTION",
    "{site} acts on the action that the network thinks worst. {count} of {total} actions had the "
    "{worst} value and {others} the {best}, while training makes the {best} the best.",
    "Choose the action with `arg{right}`.",
)
WORST_IN_TARGET = _kind(
    "direction", "suspicion", METHOD, "TARGET OF THE WORST ACTION",
    "{site} builds targets from the {worst} value of the next state, in {count} rows, while the "
    "agent acts on the {best}.",
    "Take the `{right}` over the next state's actions.",
)


def _other_probability(cause: str, fix: str) -> Kind:
    message = (
        "{site} scores actions with other probabilities than {draw} drew them with, before any "
        "step has changed the policy. {count} of {total} differ, by a factor of up to {factor}."
    )
    title = "NOT THE POLICY THAT PLAYED"
    return _kind("rollout-mismatch", "suspicion", SAMPLER, title, f"{message} {cause}".strip(), fix)


ACTION_CHANGED = _other_probability(
    "The actions were changed after the draw, as by clipping.",
    "Store and score the action as it was drawn. Clip or scale only the environment's copy.",
)
DROPOUT_IS_ON = _other_probability(
    "Dropout is on at {where}.",
    "Switch dropout off on both sides, with `model.eval()` or a rate of 0.",
)
ONE_SIDED = _other_probability(
    "Only the {side} has what looks like a {step}, at {where}.",
    "Apply the same {step} when drawing and when scoring.",
)
TWO_NETWORKS = _other_probability(
    "Two networks with different weights are at work.",
    "Load the trained network's weights into the one that draws, before each rollout.",
)
OTHER_TOKENS = _other_probability(
    "",
    "Score each token with the logits of the position before it, and give the model the same "
    "prompt, padding and mask as when it drew.",
)
OTHER_DISTRIBUTION = _other_probability(
    "",
    "Give the network the same mode and recurrent state on both sides, and make the distribution "
    "from its output in the same way.",
)
FIRST_RATIO = _kind(
    "rollout-mismatch", "suspicion", SAMPLER, "FIRST RATIO IS NOT 1",
    "{site} gives ratios of {ratios} before any step has changed the policy. Many are exactly 1, "
    "as all should be, but {count} of {total} are not.",
    "Store each action as it was drawn, with the log-probability of that very action. Clip only a "
    "copy.",
)
SAMPLER_NOT_SYNCED = _kind(
    "rollout-mismatch", "suspicion", SAMPLER, "SYNC BRINGS OTHER WEIGHTS",
    "{site} loads weights that are not the trained ones. Just after it, {count} of {total} actions "
    "drawn at {draw} had other probabilities than {score} gave, by a factor of up to {factor}.",
    "Load the weights that are trained, adapters included. `state_dict()` shares their memory, so "
    "load it before anything changes them back.",
)
COPY_ACTS = _kind(
    "stale-copy", "suspicion", SAMPLER, "ACTS, AND NEVER LEARNS",
    "{site} acts with {weights}, which stayed the same through {count} updates of {trained}. So "
    "nothing that is learned is ever played.",
    "Act with the trained network, or load its weights into the copy after each update.",
)
COPY_GIVES_TARGETS = _kind(
    "stale-copy", "suspicion", ALIAS, "TARGET NEVER SYNCED",
    "{site} takes the next state's value from {weights}, which stayed the same through {count} "
    "updates of {trained}. So values never reach further than one step.",
    "Every so many updates, call `target.load_state_dict(online.state_dict())`.",
)

RATIO_OF_ITSELF = _kind(
    "missing-stop-gradient", "fault", PENALTY, "GRADIENTS CANCEL",
    "{site} subtracts a log-probability from itself, with both sides attached. Their gradients "
    "cancel exactly, so this term trains nothing.",
    "Detach the old log-probability, as in `logp - logp.detach()`.",
)
LOG_RATIO_AS_PENALTY = _kind(
    "sampling", "suspicion", PENALTY, "PENALTY WITH NO PULL",
    "{site} puts a plain log-ratio of sampled actions into the loss. Its value estimates the KL "
    "divergence, but the reference drops out of its gradient, which is zero on average.",
    "With `d = ref_logp - logp`, use `ratio * (d.exp() - d - 1)`, or `d.square() / 2`. Or detach "
    "the log-ratio, and subtract it from the reward.",
)
_ALL_ZERO = " Every gradient was exactly zero, in all {count} backward passes of this loss."
ZERO_WEIGHTS = _kind(
    "no-update", "suspicion", PENALTY, "EVERY GRADIENT IS ZERO",
    "{site} gives every row of the loss a weight of zero." + _ALL_ZERO,
    "Print these weights. An advantage is zero if the rewards that it compares are equal, as in a "
    "group of one or with no sampling. If rewards are merely rare, start with an easier task.",
)
GRADIENT_DIES = _kind(
    "no-update", "suspicion", METHOD, "EVERY GRADIENT IS ZERO",
    "{site} passes no gradient back through `{op}`." + _ALL_ZERO,
    "Print this line's inputs. A clamp, a ReLU or a squashing function is flat outside its range, "
    "and a tensor cancels against itself unless one side is detached.",
)
AUTOCAST_ROUND_THE_LOOP = _kind(
    "precision", "fault", METHOD, "OLD WEIGHTS IN THE CACHE",
    "{site} keeps autocast on across the step at {step}. Autocast casts each weight once for the "
    "whole block, so later forward passes still use the first numbers of {weights}.",
    "Put only the forward pass and the loss inside `autocast`, and enter it anew for each update.",
)
ROUNDED_AWAY = _kind(
    "precision", "suspicion", METHOD, "UPDATES ROUND AWAY",
    "{site} {does} weights in {dtype}, too coarse for steps of this size. With a learning rate of "
    "{rate}, {share} of the numbers that had a gradient stayed as they were.",
    "Keep the weights in `float32`, and use `torch.autocast` for speed.",
)
CLIPPED_WHILE_SCALED = _kind(
    "precision", "fault", METHOD, "CLIPPED BEFORE UNSCALING",
    "{site} clips gradients that are still scaled by {scale}. Their true norm was {norm}, and the "
    "optimizer got {left}.",
    "Call `scaler.unscale_(optimizer)` before this line.",
)
# fmt: on
