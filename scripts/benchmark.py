"""Time the notebooks' own fixed agents against Stable-Baselines3, on one CPU thread each.

Times are CPU seconds, without imports and evaluation. A whole run takes about an hour.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from types import ModuleType
from typing import Any

import stable_baselines3 as sb3
import torch
from maintenance import LESSONS, save, select
from stable_baselines3.common.env_util import make_vec_env

from autograd_clinic.course.loader import load_lesson
from helpers import training
from helpers.training.rollout import Policy
from helpers.training.runs import Trainer, unvalidated

FIRST_SEED = 2000  # never used for tuning


@dataclass
class Match:
    lesson: str
    env_id: str
    policy_of: Callable[[ModuleType, Any], Policy]
    iterations_between_checks: int
    peer: Any
    peer_envs: int
    peer_steps: int
    peer_steps_between_checks: int
    peer_settings: dict[str, Any]


def _actor(lesson: ModuleType, agent: Any) -> Policy:
    return training.greedy(agent.actor)


# The peer's settings are the RL Zoo's for each task (its `hyperparams` folder).
MATCHES = {
    "a2c": Match("01", "CartPole-v1", _actor, 1, sb3.A2C, 8, 500_000, 400, {"ent_coef": 0.0}),
    "ppo": Match(
        "09", "CartPole-v1", _actor, 1, sb3.PPO, 8, 100_000, 256,
        {
            "n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20,
            "learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left,
        },
    ),
    "dqn": Match(
        "08", "CartPole-v1", lambda _, agent: training.greedy(agent.online), 1,
        sb3.DQN, 1, 50_000, 256,
        {
            "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000,
            "learning_starts": 1000, "target_update_interval": 10, "train_freq": 256,
            "gradient_steps": 128, "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
            "policy_kwargs": {"net_arch": [256, 256]},
        },
    ),
    "sac": Match(
        "12", "Pendulum-v1", lambda lesson, agent: lesson.best_torque(agent), 25,
        sb3.SAC, 1, 20_000, 100, {"learning_rate": 1e-3},
    ),
}  # fmt: skip


@dataclass
class Result:
    first_s: float | None  # None if the run never reached the score
    whole_s: float
    final_score: float


class Stopwatch:
    """Counts CPU time outside evaluations, and notes when one first reaches the goal."""

    def __init__(self, env_id: str, goal: training.Goal) -> None:
        self.env_id, self.goal = env_id, goal
        self.first: float | None = None
        self.start = time.process_time()

    def check(self, policy: Policy) -> None:
        if self.first is None:
            now = time.process_time()
            if self.goal.is_met(training.evaluate(self.env_id, policy, episodes=20)):
                self.first = now - self.start
            self.start += time.process_time() - now

    def finish(self, policy: Policy) -> Result:
        whole = time.process_time() - self.start
        self.check(policy)
        return Result(self.first, whole, training.evaluate(self.env_id, policy))


def goal_and_trainer(match: Match, lesson: ModuleType) -> tuple[training.Goal, Trainer]:
    """The DQN lesson's main task is not Gymnasium's, so its second experiment stands in."""
    if match.peer is sb3.DQN:
        return training.Goal(match.env_id, 475), partial(lesson.train_on_cartpole, lesson.Agent)
    return lesson.GOAL, lesson.trainers["fixed"]


@unvalidated()
def run_ours(match: Match, lesson: ModuleType, seed: int) -> Result:
    goal, trainer = goal_and_trainer(match, lesson)
    watch = Stopwatch(match.env_id, goal)
    for snapshot in trainer(seed):
        if (snapshot.iteration + 1) % match.iterations_between_checks == 0:
            watch.check(match.policy_of(lesson, snapshot.agent))
    return watch.finish(match.policy_of(lesson, snapshot.agent))


def run_peer(match: Match, lesson: ModuleType, seed: int) -> Result:
    watch = Stopwatch(match.env_id, goal_and_trainer(match, lesson)[0])
    env = make_vec_env(match.env_id, match.peer_envs, seed)
    model = match.peer("MlpPolicy", env, seed=seed, device="cpu", **match.peer_settings)

    def policy(obs: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(model.predict(obs.numpy(), deterministic=True)[0])

    def on_step(*_: object) -> bool:
        # One step past the boundary, so that the update which falls on it has been made.
        if model.num_timesteps % match.peer_steps_between_checks == match.peer_envs:
            watch.check(policy)
        return True

    model.learn(match.peer_steps, callback=on_step)
    return watch.finish(policy)


def median_first(results: list[Result]) -> float:
    """A run that never solved the task counts with its whole time, which flatters it."""
    return statistics.median(r.whole_s if r.first_s is None else r.first_s for r in results)


def throughput(lesson: ModuleType, iterations: int = 60) -> dict[str, float]:
    """Steps a second for both PPOs, with lesson 09's networks, batch and epochs."""
    steps = iterations * 64 * 32

    def peer(seed: int) -> None:
        networks = {"net_arch": [32, 32], "activation_fn": torch.nn.ReLU}
        sb3.PPO(
            "MlpPolicy", make_vec_env("CartPole-v1", 64, seed), n_steps=32, batch_size=64 * 32,
            n_epochs=lesson.EPOCHS, policy_kwargs=networks, seed=seed, device="cpu",
        ).learn(steps)  # fmt: skip

    @unvalidated()
    def ours(seed: int) -> None:
        list(lesson.train(lesson.update, seed, iterations=iterations))

    def rate(run: Callable[[int], None], seed: int) -> float:
        start = time.process_time()
        run(seed)
        return steps / (time.process_time() - start)

    return {
        f"{side}_steps_per_s": statistics.median(map(partial(rate, run), range(3)))
        for side, run in (("ours", ours), ("peer", peer))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", metavar="FILE")
    parser.add_argument("--seeds", type=int, default=5, choices=range(3, 51), metavar="3..50")
    parser.add_argument("--only", choices=MATCHES, action="append", help="may be repeated")
    options = parser.parse_args()
    os.environ["CLINIC_DEVICE"] = "cpu"
    torch.set_num_threads(1)
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    results: dict[str, Any] = {"stable_baselines3": sb3.__version__}
    for name in options.only or MATCHES:
        match = MATCHES[name]
        lesson = load_lesson(select([match.lesson], LESSONS)[0])
        next(lesson.trainers["fixed"](0))  # the first optimizer imports much of torch
        pairs = [(run_ours(match, lesson, seed), run_peer(match, lesson, seed)) for seed in seeds]
        ours, peer = (list(side) for side in zip(*pairs))
        results[name] = row = {
            "ours_s": median_first(ours),
            "peer_s": median_first(peer),
            "ours_runs": [asdict(result) for result in ours],
            "peer_runs": [asdict(result) for result in peer],
            **(throughput(lesson) if name == "ppo" else {}),
        }
        print(f"{name}: {row['ours_s']:.2f} s against {row['peer_s']:.2f} s", flush=True)
        save(results, options.json)


if __name__ == "__main__":
    main()
