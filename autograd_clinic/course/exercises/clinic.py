"""The broken agents ("patients") of lesson 13. A check names no mistake: finding it is the task."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor
from torch.distributions import Normal

from autograd_clinic.course.exercises import language_models, training_setups
from autograd_clinic.course.exercises.cases import (
    TinyAgent,
    actor_critic,
    clipped_surrogate,
    gather_actions,
    online_and_target,
    set_on_policy_columns,
    sgd,
    transitions,
)
from autograd_clinic.course.exercises.checking import LOSSES, PLAIN, Exercise, Variant
from autograd_clinic.course.exercises.custom_checks import CustomCheck, LearnerFunction
from autograd_clinic.course.exercises.data import rollout_case
from autograd_clinic.course.exercises.outcome import seeded
from autograd_clinic.course.exercises.policy_gradient import SCALINGS, a2c
from autograd_clinic.course.exercises.value_based import dqn
from helpers.envs import Batch, CartPole, Pendulum
from helpers.models import MLP, GaussianActor, TwinCritic
from helpers.training.rollout import lambda_returns
from helpers.training.runs import Agent, flat, weights_by_part


def _ppo_case() -> tuple[Agent, Batch]:
    actor = MLP(4, 8, 2)
    agent = TinyAgent(actor=actor, optimizer=sgd(actor, rate=0.5))  # far enough to be clipped
    set_on_policy_columns(agent, batch := transitions(CartPole))
    return agent, batch


def _ppo(agent: Agent, batch: Batch, variant: Variant) -> None:
    for _ in range(variant.epochs):
        log_prob = gather_actions(agent.actor(batch.obs).log_softmax(1), batch.action)
        ratio = (log_prob - batch.log_prob).exp()
        variant.optimizer_step(agent.optimizer, actor=clipped_surrogate(ratio, batch.advantage))


def _sac_case() -> tuple[Agent, Batch]:
    actor, critic = GaussianActor(3, 8, 1), TwinCritic(4, 8)
    agent = TinyAgent(
        actor=actor, critic=critic, optimizer=sgd(actor), critic_optimizer=sgd(critic)
    )
    return agent, transitions(Pendulum)


def _sac(agent: Agent, batch: Batch, variant: Variant) -> None:
    policy = Normal(*agent.actor(batch.obs))
    action = policy.rsample()
    q = agent.critic(batch.obs, action).amin(0)
    variant.optimizer_step(agent.optimizer, actor=(0.1 * policy.log_prob(action)[:, 0] - q).mean())


def _own_returns(agent: Agent, rollout: Batch, variant: Variant) -> None:
    rollout.returns = lambda_returns(rollout, agent.critic, 0.99, lam=1.0)
    a2c(agent, rollout.flatten(), variant)


def _epochs_of_grpo(agent: Agent, batch: Batch, variant: Variant) -> None:
    old = None
    for _ in range(variant.epochs):
        log_prob = language_models.log_probs(agent.model(batch.tokens), batch.tokens, variant)
        old = log_prob.detach() if old is None else old
        loss = clipped_surrogate((log_prob - old).exp(), batch.advantage)
        variant.optimizer_step(agent.optimizer, model=loss)


def _loop_case() -> tuple[Agent, list[Batch]]:
    agent, batch = actor_critic()
    return agent, [batch] * 8


def _loop(agent: Agent, rounds: Iterable[Batch]) -> None:
    for batch in rounds:
        a2c(agent, batch, PLAIN)


def _try_loop(loop: LearnerFunction) -> Iterator[str]:
    """Check a whole training loop. It may use half precision, so the tolerance is wide."""

    def changes(loop: LearnerFunction) -> dict[str, Tensor]:
        agent, rounds = seeded(_loop_case)
        before = {part: flat(weights) for part, weights in weights_by_part(agent).items()}
        loop(agent, iter(rounds))
        return {part: flat(own) - before[part] for part, own in weights_by_part(agent).items()}

    theirs = changes(loop)
    wrong = [
        f"`agent.{part}`"
        for part, right in sorted(changes(_loop).items())
        if not (theirs[part] - right).norm() < 0.1 * right.norm()
    ]
    if wrong:
        yield f"Something is still wrong with {' and '.join(wrong)}."


class PatientSpec(NamedTuple):
    check: Exercise | CustomCheck
    setup: Callable[[int], training_setups.TrainingSetup]
    healthy: Callable[..., object]
    has_the_loop: bool = False  # it takes all the batches, and not one


def _spec(
    setup: Callable[[int], training_setups.TrainingSetup], check: Exercise, epochs: int = 1
) -> PatientSpec:
    def healthy(agent: Agent, batch: Batch) -> None:
        check.reference(agent, batch, replace(PLAIN, epochs=epochs))

    return PatientSpec(replace(check, names_mistakes=False), setup, healthy)


_A2C = _spec(training_setups.actor_critic, Exercise(actor_critic, a2c, (LOSSES, SCALINGS)))
_DQN = _spec(training_setups.dqn, Exercise(online_and_target, dqn, (LOSSES,)))
_LOOP = CustomCheck(
    _try_loop,
    _loop_case,
    "loop",
    "Your loop moves the weights as it should.",
    "Your loop runs, but does not do what is asked.",
)
PATIENT_SPECS = {
    "13A": _A2C,
    "13B": _DQN,
    "13C": _A2C,
    "13D": _DQN,
    "13E": _spec(
        training_setups.ppo, Exercise(_ppo_case, _ppo, refresh=set_on_policy_columns), epochs=3
    ),
    "13F": _spec(training_setups.sac, Exercise(_sac_case, _sac)),
    "13G": _spec(
        training_setups.rollouts, Exercise(rollout_case, _own_returns, (LOSSES, SCALINGS))
    ),
    "13H": _spec(
        training_setups.adapters, Exercise(language_models.model_case, _epochs_of_grpo), epochs=2
    ),
    "13I": PatientSpec(_LOOP, training_setups.actor_critic, _loop, has_the_loop=True),
    "13J": _spec(training_setups.with_a_reference, language_models.PENALTY),
}
