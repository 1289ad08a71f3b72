"""The probes' answers are what playing them gives, and a trusted agent reaches them."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import A2C

import helpers.envs  # noqa: F401

KINDS = pytest.mark.parametrize("kind", ["", "Continuous"])
OF_VALUES, OF_ACTIONS = ["Constant", "Observation", "Discount", "TimeLimit"], ["Action", "Policy"]


def probe(name, kind="", **options):
    return gym.make(f"AutogradClinic/Probe{name}{kind}-v0", **options)


@KINDS
@pytest.mark.parametrize("name", OF_VALUES + OF_ACTIONS)
def test_it_is_a_gymnasium_task(name, kind):
    check_env(probe(name, kind).unwrapped, skip_render_check=True)


@KINDS
@pytest.mark.parametrize("name", OF_VALUES)
def test_the_values_are_the_returns(name, kind):
    env, returns = probe(name, kind, max_episode_steps=200), defaultdict(list)
    for seed in range(10):
        obs, steps, over = env.reset(seed=seed)[0], [], False
        while not over:
            reached, reward, terminated, truncated, _ = env.step(env.action_space.sample())
            steps.append((tuple(obs.tolist()), reward))
            obs, over = reached, terminated or truncated
        for start, (state, _) in enumerate(steps[:2]):
            returns[state].append(sum(0.7**t * r for t, (_, r) in enumerate(steps[start:])))
    answers = {answer.obs: answer.value for answer in env.unwrapped.answers(0.7)}
    assert answers == pytest.approx({state: np.mean(own) for state, own in returns.items()})


def test_the_time_limit_only_truncates():
    env = probe("TimeLimit")
    env.reset()
    assert [env.step(0)[2:4] for _ in range(3)] == [(False, False), (False, False), (False, True)]
    with pytest.raises(ValueError, match="below 1"):
        env.unwrapped.answers(1.0)
    with pytest.raises(ValueError, match="is not in"):
        env.step(2)


@KINDS
@pytest.mark.parametrize("name", OF_ACTIONS)
def test_the_best_action_earns_most(name, kind):
    env = probe(name, kind)
    actions = np.linspace(-1, 1, 9, dtype=np.float32)[:, None] if kind else [0, 1]
    best = {}
    for seed in range(10):
        state = tuple(env.reset(seed=seed)[0].tolist())
        rewards = [(env.reset(seed=seed), env.step(action)[1])[1] for action in actions]
        best[state] = np.asarray(actions[np.argmax(rewards)]).item()
    assert best == {answer.obs: answer.action for answer in env.unwrapped.answers(0.7)}


@pytest.mark.parametrize("name", ["Discount", "TimeLimit"])
def test_stable_baselines_learns_the_answers(name):
    env = probe(name)
    model = A2C("MlpPolicy", env, 3e-3, gamma=0.8, seed=0, device="cpu").learn(1500)
    for answer in env.unwrapped.answers(0.8):
        value = model.policy.predict_values(torch.tensor([answer.obs])).item()
        assert value == pytest.approx(answer.value, abs=0.3)
