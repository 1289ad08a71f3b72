import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from helpers import training
from helpers.envs import Assignment, CartPole, CueRecall, GridWorld, LaneDriving, Pendulum, Tips
from helpers.envs.grid_world import GOAL

TASKS = [Assignment, CartPole, CueRecall, GridWorld, LaneDriving, Pendulum, Tips]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("task", TASKS)
def test_it_is_a_gymnasium_environment(task):
    check_env(
        gymnasium.make(f"AutogradClinic/{task.__name__}-v0").unwrapped, skip_render_check=True
    )


@pytest.mark.parametrize(("task", "name"), [(CartPole, "CartPole-v1"), (Pendulum, "Pendulum-v1")])
def test_a_port_matches_the_original_at_every_step(task, name):
    ours, original = task(1), gymnasium.make(name)
    original.reset(seed=0)
    original.action_space.seed(0)
    endings = set()
    for t in range(1200):
        original.unwrapped.state = ours.state[0].double().numpy()
        action = original.action_space.sample()
        if task is CartPole and t > 300:  # balance, so that the time limit is met too
            action = int(ours.obs[0] @ torch.tensor([0.1, 0.5, 10.0, 2.0]) > 0)
        obs, reward, *ended, _ = original.step(action)
        step = ours.step(torch.tensor(np.array([action])))[0]
        np.testing.assert_allclose(step.next_obs, obs, atol=1e-4)
        assert step.reward.item() == pytest.approx(reward, abs=1e-3)
        assert [step.terminated.item(), step.truncated.item()] == ended
        if any(ended):
            endings.add(tuple(ended))
            original.reset()
    assert endings == {(False, True)} | ({(True, False)} if task is CartPole else set())


def test_next_obs_is_from_before_the_reset():
    env = CartPole(1)
    while not (step := env.step(torch.ones(1, dtype=torch.long))).terminated:
        pass
    assert step.next_obs[0, 2].abs() > 0.2 and env.obs.abs().max() <= 0.05


def test_lane_driving_has_a_reachable_best_and_low_baselines():
    def drive(policy):
        return training.evaluate("AutogradClinic/LaneDriving-v0", policy, episodes=20)

    torch.manual_seed(0)
    assert drive(lambda obs: 1 + (obs[:, 2:].argmin(1) - 1 - obs[:, 0]).sign().long()) == 40
    constants = [drive(lambda obs, a=a: torch.full((len(obs),), a)) for a in range(4)]
    assert max(*constants, drive(lambda obs: torch.randint(4, (len(obs),)))) < 10


def test_nothing_after_the_first_frame_tells_the_cue():
    envs = CueRecall(4), CueRecall(4)
    envs[1].state[:, 0] = 1 - envs[0].state[:, 0]
    same, flipped = (training.collect(env, lambda obs: torch.zeros(4).long(), 9) for env in envs)
    assert torch.equal(same.obs[1:], flipped.obs[1:]) and not same.reward[:8].any()
    assert torch.equal(same.reward[8], -flipped.reward[8])


def test_exact_values_are_the_discounted_shortest_paths():
    env = GridWorld(1)
    values = env.exact_values(0.9)
    policy, cell = env.greedy_policy(values, 0.9), env.starts
    lengths = torch.zeros_like(cell)
    for _ in values:
        is_walking = cell != GOAL
        lengths += is_walking
        cell = torch.where(is_walking, env.destinations[cell, policy(env.all_obs[cell])], cell)
    assert (lengths.min(), lengths.max()) == (1, 10)
    torch.testing.assert_close(values[env.starts], 0.9 ** (lengths - 1.0))


def test_assignment_rewards_add_up_to_the_cost():
    env = Assignment(1)
    rollout = training.collect(env, lambda obs: env.action_mask(obs).long().argmax(1), 7)
    expected = (env.flows * env.distances).sum()  # facility i stands on site i
    assert -rollout.reward.sum() == expected == env.all_costs()[0]
    assert len(env.all_costs()) == 5040 and rollout.terminated[:, 0].tolist() == [False] * 6 + [
        True
    ]


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="num_envs"):
        CartPole(0)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        CartPole(2).step(torch.zeros(2, 1).long())


@pytest.mark.filterwarnings("error::UserWarning:gymnasium")
@pytest.mark.parametrize("task", TASKS)
def test_stable_baselines3_builds_it_by_name_and_steps(task):
    from stable_baselines3 import A2C
    from stable_baselines3.common.env_util import make_vec_env

    name = f"AutogradClinic/{task.__name__}-v0"
    for env in (name, make_vec_env(name, 2)):
        assert A2C("MlpPolicy", env, device="cpu", seed=0).learn(20).num_timesteps == 20


@pytest.mark.parametrize("task", TASKS)
def test_its_spec_is_whole_and_its_spaces_are_its_own(task):
    first = gymnasium.make(f"AutogradClinic/{task.__name__}-v0")
    second = gymnasium.make(EnvSpec.from_json(first.spec.to_json()))
    assert second.spec.max_episode_steps == task.time_limit
    assert first.action_space is not second.action_space
    assert first.observation_space is not second.observation_space
    np.testing.assert_array_equal(first.reset(seed=3)[0], second.reset(seed=3)[0])


@pytest.mark.parametrize(("limit", "expected"), [(None, 200), (5, 5), (230, 230)])
def test_the_time_limit_can_be_chosen(limit, expected):
    env = gymnasium.make("AutogradClinic/Pendulum-v0", max_episode_steps=limit)
    env.reset(seed=0)
    assert [env.step(np.zeros(1))[3] for _ in range(expected)].index(True) == expected - 1


def test_a_step_after_the_end_warns_and_starts_no_episode():
    env = gymnasium.make("AutogradClinic/CartPole-v0")
    env.reset(seed=0)
    while not (last := env.step(1))[2]:
        pass
    with pytest.warns(UserWarning, match="reset"):
        obs, reward, terminated, _, _ = env.step(1)
    assert (obs.tolist(), reward, terminated) == (last[0].tolist(), 0, True)
    env.reset()
    assert env.step(1)[1:3] == (1, False)


@pytest.mark.parametrize("seed", [0, 1, -1, 2**32 - 1])
def test_a_task_does_not_draw_the_numbers_of_torchs_own_generator(seed):
    torch.manual_seed(seed)
    start = CartPole(8, seed=seed).obs
    assert not torch.isin(start, torch.empty(8, 4).uniform_(-0.05, 0.05)).any()
    assert torch.equal(start, CartPole(8, seed=seed).obs)


@pytest.mark.parametrize("task", TASKS)
def test_an_episode_goes_on_from_where_its_last_step_led(task):
    env = task(4)
    for _ in range(3):
        step = env.step(torch.ones(4, *task.action_space.shape, dtype=torch.long))
        goes_on = ~(step.terminated | step.truncated)
        assert torch.equal(env.obs[goes_on], step.next_obs[goes_on])
