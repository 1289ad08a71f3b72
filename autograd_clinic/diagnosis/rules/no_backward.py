"""no-backward: no backward pass gives the weights a gradient, because none runs or none can."""

from collections.abc import Iterator

from ..facts.graph import Optimizer
from . import words
from .findings import Advice, Detection, Problem
from .kinds import NO_GRADIENT_KINDS, Rank
from .roles import RecordedRun

# fmt: off
CALL_BACKWARD = Advice(
    "00_start_here", "Call `backward()` on their loss, after `zero_grad()` and before this step."
)
NO_BACKWARD_AT_ALL = Problem(
    kind="no-backward", level="fault", title="STEP WITH NO GRADIENT",
    message="{site} calls `{optimizer}.step()` again and again, but no backward pass runs. With no "
    "gradient, {weights} never change.",
    advice=CALL_BACKWARD, rank=Rank.SYMPTOM,
)
STEP_WITHOUT_GRADIENT = Problem(
    kind="no-backward", level="suspicion", title="STEP WITH NO GRADIENT",
    message="{site} calls `{optimizer}.step()`, but finds no gradient on {weights}, so they never "
    "change.",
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
    message="{site} asks for the gradient of {loss} (built at {built}), which has shape {shape}. A "
    "backward pass can only start from one number.",
    advice=Advice("03_dqn_target_attached", "Reduce it to one number first, usually with "
    "`.mean()`."),
    rank=Rank.STOPS_BACKWARD,
)
# fmt: on


def steps_in_vain(run: RecordedRun, optimizer: Optimizer) -> bool:
    weights = [weight for weight in optimizer.weights if weight.trainable]
    is_used = any(weight.read for weight in weights) or not run.recording.pass_count
    return (
        optimizer.steps >= 2
        and bool(weights)
        and is_used
        and run.without_gradient.issuperset(weights)
    )


def steps_without_gradients(run: RecordedRun) -> Iterator[Detection]:
    # An optimizer that was given the wrong network is a not-optimized finding.
    if any(
        pass_.backward.next_optimizer and not pass_.backward.applied and run.orphans(pass_)
        for pass_ in run.training_passes
    ):
        return
    for optimizer in run.recording.optimizers:
        if optimizer.stepped_at and steps_in_vain(run, optimizer):
            problem = STEP_WITHOUT_GRADIENT if run.passes else NO_BACKWARD_AT_ALL
            before = [one for one in run.recording.passes if one.next_optimizer is optimizer]
            yield (LOSS_WITHOUT_THEM if before else problem).at(
                before[0].loss.site if before else optimizer.stepped_at,
                weights=frozenset(run.without_gradient.intersection(optimizer.weights)),
                optimizer=optimizer.name,
            )


def loss_is_no_scalar(run: RecordedRun) -> Iterator[Detection]:
    for backward in run.recording.passes:
        if "only for scalar outputs" in (backward.error or ""):
            loss = backward.loss
            yield NOT_A_SCALAR.at(
                backward.site,
                backward,
                loss,
                loss=words.name_value(loss, "a loss"),
                built=loss.site,
                shape=words.shape(loss),
            )
