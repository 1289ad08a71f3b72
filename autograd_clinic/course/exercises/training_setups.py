"""Training set-ups for lesson 13. Each collects batches for the patient's update to learn on."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import Categorical, Normal
from torch.nn.functional import mse_loss

from autograd_clinic.course.exercises.cases import agent_of, standardised, take_step
from autograd_clinic.course.exercises.language_models import adapted_model, groups
from helpers import training
from helpers.envs import Batch, CartPole, LaneDriving, Pendulum
from helpers.language import LanguageModel, ReverseDigits, exact_answers
from helpers.models import MLP, GaussianActor, TwinCritic
from helpers.training.runs import Agent

REWARD, VALUE = "Episode reward", "Mean value"


class TrainingSetup(NamedTuple):
    agent: Agent
    iterations: int
    next_batch: Callable[[int], Batch]
    measures: Mapping[str, Callable[[], Tensor | float]]


def rollouts(seed: int) -> TrainingSetup:
    """CartPole, with batches of shape `[steps, environments]`."""
    env, iterations = CartPole(64, seed=seed), 120
    actor, critic = (MLP(4, 32, 32, n, input_scale=CartPole.input_scale) for n in (2, 1))
    optimizer = training.adam((actor, 4e-3), (critic, 1e-2), momentum=0.5)

    def next_batch(i: int) -> Batch:
        training.decay(optimizer, i / iterations)
        rollout = training.collect(env, training.sampling(actor), 32)
        rollout.reward *= 0.1
        return rollout

    measures = {REWARD: env.recent_return, VALUE: lambda: critic(env.obs).mean()}
    agent = agent_of(actor=actor, critic=critic, optimizer=optimizer)
    return TrainingSetup(agent, iterations, next_batch, measures)


def actor_critic(seed: int) -> TrainingSetup:
    setup = rollouts(seed)

    def next_batch(i: int) -> Batch:
        rollout = setup.next_batch(i)
        rollout.returns = training.lambda_returns(rollout, setup.agent.critic, 0.99, lam=0.9)
        return rollout.flatten()

    return setup._replace(next_batch=next_batch)


def ppo(seed: int) -> TrainingSetup:
    """PPO on CartPole. The set-up trains the critic, and the patient only the actor."""
    setup, batch = actor_critic(seed), Batch()
    actor, critic = setup.agent.actor, setup.agent.critic
    agent = agent_of(actor=actor, optimizer=torch.optim.SGD(actor.parameters(), lr=0.3))
    critic_optimizer = training.adam((critic, 1e-2), momentum=0.5)

    def log_prob() -> Tensor:
        return Categorical(logits=actor(batch.obs)).log_prob(batch.action).detach()

    def next_batch(i: int) -> Batch:
        nonlocal batch
        training.decay(agent.optimizer, i / setup.iterations)
        batch = setup.next_batch(i)
        error = batch.returns - critic(batch.obs)[:, 0].detach()
        batch.log_prob, batch.advantage = log_prob(), standardised(error)
        for _ in range(3):
            take_step(critic_optimizer, mse_loss(critic(batch.obs)[:, 0], batch.returns))
        return batch

    def change() -> Tensor:
        return (log_prob() - batch.log_prob).abs().mean()

    measures = {REWARD: setup.measures[REWARD], "Change of the log-probabilities": change}
    return TrainingSetup(agent, setup.iterations, next_batch, measures)


def dqn(seed: int) -> TrainingSetup:
    env, online, iterations = LaneDriving(32, seed=seed), MLP(5, 64, 64, 4), 1500
    optimizer = training.adam((online, 3e-3))
    agent = agent_of(online=online, target=deepcopy(online), optimizer=optimizer)
    env.time_limit, replay = 15, training.Replay(20_000)

    def next_batch(i: int) -> Batch:
        if i % 15 == 0:
            agent.target.load_state_dict(online.state_dict())
        policy = training.epsilon_greedy(online, max(0.02, 1 - 2 * i / iterations))
        replay.add(training.collect(env, policy, 1).flatten())
        return replay.sample(128)

    measures = {REWARD: env.recent_return, "Mean Q-value": lambda: online(env.obs).amax(1).mean()}
    return TrainingSetup(agent, iterations, next_batch, measures)


def sac(seed: int) -> TrainingSetup:
    """SAC on Pendulum. The set-up trains the critics. A penalty, not `tanh`, limits the actions."""
    env, replay = Pendulum(32, seed=seed), training.Replay(40_000)
    actor = GaussianActor(3, 64, 64, 1, input_scale=Pendulum.input_scale)
    critic = TwinCritic(4, 64, 64, input_scale=(*Pendulum.input_scale, 1.0))
    agent = agent_of(actor=actor, critic=critic, optimizer=training.adam((actor, 3e-3)))
    target, critic_optimizer = deepcopy(critic), training.adam((critic, 5e-3))

    def act(obs: Tensor) -> Tensor:
        return Normal(*actor(obs)).sample()

    def next_batch(i: int) -> Batch:
        replay.add(training.collect(env, lambda obs: 2 * act(obs), 1).flatten())
        batch = replay.sample(128)
        action = batch.action / 2
        with torch.no_grad():
            later = target(batch.next_obs, act(batch.next_obs)).amin(0)
            goal = 0.3 * batch.reward - 0.1 * action[:, 0].square() + 0.97 * later
        take_step(critic_optimizer, (critic(batch.obs, action) - goal).square().mean())
        training.soft_update(target, critic, 0.1)
        return batch

    measures = {
        REWARD: env.recent_return,
        "Standard deviation of the actions": lambda: actor(env.obs)[1].mean(),
    }
    return TrainingSetup(agent, 1200, next_batch, measures)


def _language(agent: Agent, iterations: int, **measures: Callable[[], Tensor]) -> TrainingSetup:
    task = ReverseDigits()
    exact = {"Exact greedy completions (%)": lambda: exact_answers(agent.model, greedy=True)}
    return TrainingSetup(
        agent, iterations, lambda i: groups(agent.model, task.prompts(16)), exact | measures
    )


def adapters(seed: int) -> TrainingSetup:
    model = adapted_model()
    learning = [weight for weight in model.parameters() if weight.requires_grad]
    return _language(agent_of(model=model, optimizer=training.adam((learning, 3e-3))), 150)


def with_a_reference(seed: int) -> TrainingSetup:
    model, prompts = LanguageModel(), ReverseDigits().held_out
    reference, optimizer = deepcopy(model).requires_grad_(False), training.adam((model, 3e-3))

    def distance() -> Tensor:
        own, other = (Categorical(logits=m(prompts)[:, -1]) for m in (model, reference))
        return torch.distributions.kl_divergence(own, other).mean()

    agent = agent_of(model=model, reference=reference, beta=0.4, optimizer=optimizer)
    return _language(agent, 200, **{"KL from the reference": distance})
