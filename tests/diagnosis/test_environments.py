"""Every kind of environment is recorded as it answered, and none can tell."""

import copy
import pickle
import subprocess
import sys
import tracemalloc

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from torch import nn

from autograd_clinic import watch
from autograd_clinic.diagnosis.recorder import copy_window, environments
from autograd_clinic.diagnosis.rules.numbers.history import History
from helpers.envs import CartPole
from tests.diagnosis.support import assert_saw_everything


def pole():
    return gym.make("CartPole-v1", max_episode_steps=14)


def from_single(env):
    obs, _ = env.reset(seed=0)
    while True:
        action = yield obs[None]
        reached, reward, terminated, truncated, _ = env.step(int(action[0]))
        yield [(obs, action[0], reward, reached, terminated, truncated)]
        obs = env.reset()[0] if terminated or truncated else reached


def from_vector(envs, mode):
    obs, over = envs.reset(seed=0)[0], np.zeros(envs.num_envs, bool)
    while True:
        action = yield obs
        shown, reward, terminated, truncated, info = envs.step(action)
        finals = info.get("final_obs", [None] * len(obs))
        reached = [row if final is None else final for row, final in zip(shown, finals)]
        rows = zip(obs, action, reward, reached, terminated, truncated)
        yield [row for row, skip in zip(rows, over) if not skip]
        obs, ended = shown, terminated | truncated
        if mode is AutoresetMode.NEXT_STEP:
            over = ended
        elif mode is AutoresetMode.DISABLED and ended.any():
            obs = envs.reset(options={"reset_mask": ended})[0]


def from_autoreset(env):
    obs, over = env.reset(seed=0)[0], False
    while True:
        action = yield obs[None]
        reached, reward, terminated, truncated, _ = env.step(int(action[0]))
        yield [] if over else [(obs, action[0], reward, reached, terminated, truncated)]
        obs, over = reached, terminated or truncated


def from_stable_baselines(envs):
    envs.seed(0)
    obs = envs.reset()
    while True:
        action = yield obs
        shown, reward, dones, infos = envs.step(action)
        reached = [info.get("terminal_observation", row) for row, info in zip(shown, infos)]
        cut = np.array([info.get("TimeLimit.truncated", False) for info in infos])
        yield list(zip(obs, action, reward, reached, dones & ~cut, cut))
        obs = shown


def from_course(env):
    env.time_limit = 14
    while True:
        action = yield env.obs.numpy()
        yield list(
            zip(*(column.numpy() for column in vars(env.step(torch.tensor(action))).values()))
        )


def own_subclass():
    class Wrapped(gym.Env):  # defined while the recording runs, round another environment
        inner = pole()
        observation_space, action_space = inner.observation_space, inner.action_space

        def reset(self, seed=None, options=None):
            return self.inner.reset(seed=seed)

        def step(self, action):
            obs, *rest = self.inner.step(action)
            return 3 * obs, *rest

    return Wrapped()


def vector(kind, mode):
    return lambda: (envs := kind([pole, pole], autoreset_mode=mode), from_vector(envs, mode))


PLAYERS = {
    "make": lambda: (env := pole(), from_single(env)),
    "wrappers": lambda: (env := gym.wrappers.NormalizeObservation(pole()), from_single(env)),
    "subclass": lambda: (env := own_subclass(), from_single(env)),
    "autoreset": lambda: (env := gym.wrappers.Autoreset(pole()), from_autoreset(env)),
    **{f"{kind.__name__} {mode.name}": vector(kind, mode) for kind in (SyncVectorEnv, AsyncVectorEnv) for mode in AutoresetMode},
    "DummyVecEnv": lambda: (env := DummyVecEnv([pole, pole]), from_stable_baselines(env)),
    "SubprocVecEnv": lambda: (env := SubprocVecEnv([pole, pole], "fork"), from_stable_baselines(env)),
    "course": lambda: (env := CartPole(2), from_course(env)),
}  # fmt: skip


def q_learning(name, mask=lambda terminated, truncated: terminated):
    torch.manual_seed(0)
    generator, q, memory = (
        np.random.default_rng(0),
        nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)),
        [],
    )
    optimizer = torch.optim.SGD(q.parameters(), lr=0.01)
    env, player = PLAYERS[name]()
    while len(memory) < 200:
        obs = next(player)
        memory += player.send(generator.integers(2, size=len(obs)))
    for _ in range(6):
        rows = [memory[i] for i in generator.integers(len(memory), size=128)]
        s, a, r, s2, terminated, truncated = (torch.tensor(np.array(c)).float() for c in zip(*rows))
        target = r + 0.9 * (1 - mask(terminated, truncated)) * q(s2).detach().amax(1)
        optimizer.zero_grad()
        F.mse_loss(q(s).gather(1, a.long()[:, None])[:, 0], target).backward()
        optimizer.step()
    after = next(player).copy()  # it depends on the environment's own random state
    getattr(env, "close", lambda: None)()
    return memory, [*q.parameters(), torch.tensor(after), torch.get_rng_state()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PLAYERS)
def test_a_correct_agent_is_recorded_as_it_played_and_its_checks_hold(name):
    with watch() as report:
        memory, watched = q_learning(name)
    history = History(report._recording.numbers.env_steps)
    real = ~history.only_resets
    recorded = [
        history.observations[history.state],
        history.action[:, 0],
        history.reward,
        history.observations[history.next_state],
        history.terminated,
        history.truncated & ~history.terminated,
    ]
    played = [np.array(column) for column in zip(*memory)]
    played[-1] &= ~played[-2]
    for ours, theirs in zip(recorded, played, strict=True):
        np.testing.assert_allclose(ours[real], theirs, rtol=1e-6)
    assert report.findings == [], report
    assert report._summary().links[3].passed[1:] == [
        "targets stop at a termination",
        "targets go on at a time limit",
    ]
    assert_saw_everything(report)
    assert all(map(torch.equal, q_learning(name)[1], watched))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PLAYERS)
@pytest.mark.parametrize(
    ("mask", "level", "words"),
    [
        (lambda terminated, truncated: 0, "fault", "rows ended an episode; their reward was 1,"),
        (torch.maximum, "suspicion", "rows were only truncated, and their targets (1) leave out"),
    ],
    ids=["no mask", "one flag"],
)
def test_a_wrong_mask_is_found_in_every_kind(name, mask, level, words):
    with watch() as report:
        q_learning(name, mask)
    (finding,) = report.findings
    assert (finding.kind, finding.level) == ("episode-end", level) and words in finding.message
    assert finding.source.startswith("target = r + 0.9")
    assert finding.rows[0] == ("reward", "next value", "target") and len(finding.rows) > 1


def test_the_classes_are_left_as_they_were():
    classes = (gym.Env, gym.Wrapper, type(pole().unwrapped), SyncVectorEnv, DummyVecEnv, CartPole)
    before, finders = [dict(vars(cls)) for cls in classes], list(sys.meta_path)
    with watch(), watch():
        defined = type(own_subclass())
    assert [dict(vars(cls)) for cls in classes] == before and sys.meta_path == finders
    assert type(vars(defined)["step"]) is type(pole)


def test_an_environment_can_be_copied_and_sent_to_a_worker():
    with watch():
        env = own_subclass()
        env.reset(seed=0)
        sent, copied = cloudpickle.dumps(env), copy.deepcopy(pole())
        assert copied.reset(seed=0)[0].shape == (4,)
    assert b"autograd_clinic" not in sent
    assert pickle.loads(sent).step(0)[1] == 1


def test_gymnasium_is_hooked_when_it_is_imported_and_not_before():
    source = """
import sys, autograd_clinic
with autograd_clinic.watch() as report:
    assert "gymnasium" not in sys.modules
    import gymnasium
    env = gymnasium.make("CartPole-v1")
    env.reset(), env.step(0)
assert len(report._recording.numbers.env_steps) == 1
"""
    subprocess.run([sys.executable, "-c", source], check=True)


class Screen(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (84, 84, 3), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        frame = self.np_random.integers(200, size=(84, 84, 3), dtype=np.uint8)
        return frame, 1.0, bool(self.np_random.random() < 0.2), False, {}


def test_images_are_matched_without_being_kept():
    torch.manual_seed(0)
    env, q = Screen(), nn.Sequential(nn.Conv2d(3, 2, 28, 28), nn.Flatten(), nn.Linear(18, 2))
    optimizer = torch.optim.SGD(q.parameters(), lr=1e-3)
    tracemalloc.start()
    with watch() as report:
        frames, ends = [env.reset(seed=0)[0]], []
        for _ in range(200):
            frame, _, terminated, _, _ = env.step(0)
            frames += [frame, env.reset()[0] if terminated else frame]
            ends.append(terminated)
        for _ in range(4):
            pixels = torch.tensor(np.array(frames[:128])).permute(0, 3, 1, 2) / 255
            target = 1 + 0.9 * q(pixels[1::2]).detach().amax(1)
            optimizer.zero_grad()
            F.mse_loss(q(pixels[::2])[:, 0], target).backward()
            optimizer.step()
    del frames
    ours = tracemalloc.take_snapshot().filter_traces(
        [tracemalloc.Filter(True, "*autograd_clinic*")]
    )
    tracemalloc.stop()
    assert sum(trace.size for trace in ours.traces) < 200 * 84 * 84 * 3 / 4
    assert {batch.rows.shape[1] for batch in report._recording.numbers.batches} == {4}
    assert f"{4 * sum(ends[:64])} rows ended an episode" in report.findings[0].message


def test_copying_stays_within_its_budget(monkeypatch):
    monkeypatch.setattr(copy_window, "MAX_BYTES", 300_000)
    monkeypatch.setattr(environments, "MAX_BYTES", 50_000)
    env, actor = CartPole(16), nn.Linear(4, 2)
    with watch() as report, torch.no_grad():
        for _ in range(600):
            env.step(actor(env.obs).argmax(1))
    numbers = report._recording.numbers
    assert numbers.env_steps[-1].serial > numbers.batches[-1].serial  # steps are still followed
    assert 0 < sum(step.table.nbytes for step in numbers.env_steps) <= 50_000
    assert 0 < sum(batch.rows.nbytes for batch in numbers.batches) <= 100_000


def test_it_says_when_it_saw_no_environment_or_could_not_match_the_rows():
    def fit():
        net = nn.Linear(4, 1)
        F.mse_loss(net(torch.randn(16, 4)), torch.randn(16, 1)).backward()

    with watch() as single_picture:
        fit()
    with watch() as apart:
        env = pole()
        env.reset(), env.step(0)
        fit()
    assert single_picture.judged and "not checked (no environment was seen" in str(single_picture)
    assert not apart.judged and "could not be matched" in str(apart).splitlines()[0]
