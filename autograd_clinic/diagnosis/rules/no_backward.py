"""no-backward: no backward pass gives the weights a gradient, because none runs or none can."""

from collections.abc import Iterator

from ..facts.graph import Optimizer
from .findings import Advice, Detection, Problem
from .kinds import NO_GRADIENT_KINDS, Rank
from .roles import RecordedRun

# fmt: off
CALL_BACKWARD = Advice("00_start_here", "Call `backward()` on their loss, after `zero_grad()` and "
    "before this step.")
NO_BACKWARD_AT_ALL = Problem(
    kind="no-backward", level="fault", title="STEP WITH NO GRADIENT",
    message="{site} calls `{optimizer}.step()` again and again, but no backward pass runs. With no "
    "gradient, {weights} never change.",
    advice=CALL_BACKWARD, rank=Rank.SYMPTOM,
)
STEP_WITHOUT_GRADIENT = Problem(
    kind="no-backward", level="suspicion", title="STEP WITH NO GRADIENT",
    message="{site} calls `{optimizer}.step()`, but its last {count} steps found no gradient on "
    "{weights}, so they do not change.",
    advice=CALL_BACKWARD, rank=Rank.SYMPTOM, follows_from=NO_GRADIENT_KINDS,
)
LOSS_WITHOUT_THEM = Problem(
    kind="no-backward", level="suspicion", title="THE LOSS DOES NOT USE THEM",
    message="{site} builds the loss before `{optimizer}.step()`, but that loss is computed without "
    "{weights}. So they get no gradient, and never change.",
    advice=Advice("11_sample_or_rsample", "Compute the loss from their output. An actor's loss "
    "needs `actor(obs)`, and not the actions from the replay buffer."),
    rank=Rank.SYMPTOM, follows_from=NO_GRADIENT_KINDS,
)
NOT_A_SCALAR = Problem(
    kind="no-backward", level="fault", title="NOT ONE NUMBER",
    message="{site} asks for the gradient of {value:a loss} (built at {value.site}), which has "
    "shape {value.shape}. A backward pass can only start from one number.",
    advice=Advice("03_dqn_target_attached", "Reduce it to one number first, usually with "
    "`.mean()`."), rank=Rank.STOPS_BACKWARD,
)
# fmt: on

# Correct code skips a few updates in a row, as a gradient scaler does after an overflow.
MIN_IDLE_UPDATES = 10


def steps_in_vain(run: RecordedRun, optimizer: Optimizer) -> bool:
    weights = {weight for weight in optimizer.weights if weight.trainable}
    is_used = any(weight.read for weight in weights) or not run.recording.pass_count
    return optimizer.steps >= 2 and bool(weights) and is_used and weights <= run.without_gradient


def steps_without_gradients(run: RecordedRun) -> Iterator[Detection]:
    recording = run.recording
    # An optimizer that was given the wrong network is a not-optimized finding.
    for pass_ in run.training_passes:
        if pass_.backward.next_optimizer and not pass_.backward.applied and run.orphans(pass_):
            return
    has_stopped = recording.empty_steps >= MIN_IDLE_UPDATES and not recording.passes_in_threads
    for optimizer in recording.optimizers:
        site, weights = optimizer.stepped_at, {w for w in optimizer.weights if w.trainable}
        details = {"weights": weights, "optimizer": optimizer}
        if site and steps_in_vain(run, optimizer):
            problem = STEP_WITHOUT_GRADIENT if run.passes else NO_BACKWARD_AT_ALL
            for backward in [b for b in recording.passes if b.next_optimizer is optimizer][:1]:
                problem, site = LOSS_WITHOUT_THEM, backward.loss.site
            yield problem.at(site, count=optimizer.steps, **details)
        elif site and has_stopped and any(weight.applied for weight in weights):
            yield STEP_WITHOUT_GRADIENT.at(site, count=recording.empty_steps, **details)


def loss_is_no_scalar(run: RecordedRun) -> Iterator[Detection]:
    for backward in run.recording.passes:
        if "only for scalar outputs" in (backward.error or ""):
            yield NOT_A_SCALAR.at(backward.site, backward, backward.loss)
