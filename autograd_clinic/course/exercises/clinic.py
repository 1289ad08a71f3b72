"""The clinic's patients. Their checks name no mistake, because finding it is the exercise."""

from torch.distributions import Normal

from autograd_clinic.course.exercises.cases import (
    GAMMA,
    actor_critic,
    clipped_surrogate,
    descend,
    online_and_target,
    picked,
    sgd,
    transitions,
)
from autograd_clinic.course.exercises.checking import Exercise
from helpers.envs import Batch
from helpers.models import MLP, GaussianActor, TwinCritic
from helpers.training.runs import Agent


def _a2c(agent: Agent, batch: Batch, variant: str) -> None:
    log_prob = picked(agent.actor(batch.obs).log_softmax(1), batch.action)
    error = batch.returns - agent.critic(batch.obs)[:, 0]
    descend(agent.optimizer, (error.square() - log_prob * error.detach()).mean())


def _dqn(agent: Agent, batch: Batch, variant: str) -> None:
    then = agent.target(batch.next_obs).amax(1).detach() * ~batch.terminated
    error = picked(agent.online(batch.obs), batch.action) - batch.reward - GAMMA * then
    descend(agent.optimizer, error.square().mean())


def _ppo_case() -> tuple[Agent, Batch]:
    actor, batch = MLP(4, 8, 2), transitions(4, 2)
    batch.log_prob = picked(actor(batch.obs).log_softmax(1), batch.action).detach()
    return Agent(actor=actor, optimizer=sgd(actor)), batch


def _ppo(agent: Agent, batch: Batch, variant: str) -> None:
    for _ in range(3):
        log_prob = picked(agent.actor(batch.obs).log_softmax(1), batch.action)
        ratio = (log_prob - batch.log_prob).exp()
        descend(agent.optimizer, clipped_surrogate(ratio, batch.advantage))


def _sac_case() -> tuple[Agent, Batch]:
    actor, critic = GaussianActor(3, 8, 1), TwinCritic(4, 8)
    agent = Agent(actor=actor, critic=critic, optimizer=sgd(actor), critic_optimizer=sgd(critic))
    return agent, transitions(3, 1)


def _sac(agent: Agent, batch: Batch, variant: str) -> None:
    policy = Normal(*agent.actor(batch.obs))
    action = policy.rsample()
    q = agent.critic(batch.obs, action).amin(0)
    descend(agent.optimizer, (0.1 * policy.log_prob(action)[:, 0] - q).mean())


PATIENTS = {
    "13A": Exercise(actor_critic, _a2c, {}),
    "13B": Exercise(online_and_target, _dqn, {}),
    "13C": Exercise(actor_critic, _a2c, {}),
    "13D": Exercise(online_and_target, _dqn, {}),
    "13E": Exercise(_ppo_case, _ppo, {}),
    "13F": Exercise(_sac_case, _sac, {}),
}
