"""Time the notebooks' own fixed agents against Stable-Baselines3, on one CPU thread each.

Times are CPU seconds, without imports and evaluation. A whole run takes about an hour, and
`--first-only --only a2c --only ppo` a few minutes.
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

import numpy as np
import stable_baselines3 as sb3
import torch
from maintenance import LESSONS, save, select
from stable_baselines3.common.env_util import make_vec_env

from autograd_clinic.course.loader import load_lesson
from helpers import training
from helpers.training.device import unvalidated
from helpers.training.rollout import Policy
from helpers.training.runs import as_goal, snapshots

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
        "14", "CartPole-v1", lambda _, agent: training.greedy(agent.online), 25,
        sb3.DQN, 1, 50_000, 256,
        {
            "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000,
            "learning_starts": 1000, "target_update_interval": 10, "train_freq": 256,
            "gradient_steps": 128, "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
            "policy_kwargs": {"net_arch": [256, 256]},
        },
    ),
    "sac": Match(
        "12", "Pendulum-v1", lambda lesson, agent: lesson.greedy(agent), 25,
        sb3.SAC, 1, 20_000, 100, {"learning_rate": 1e-3},
    ),
}  # fmt: skip


@dataclass
class Result:
    first_s: float | None  # None if the run never reached the score
    whole_s: float | None  # this and the score are None if the run was stopped early
    final_score: float | None

    @property
    def seconds(self) -> float:
        """A run that never solved the task counts with its whole time, which flatters it."""
        return self.first_s or self.whole_s or 0.0


class Stopwatch:
    """Counts CPU time outside evaluations, and notes when one first reaches the goal."""

    def __init__(self, env_id: str, goal: training.Goal, first_only: bool) -> None:
        self.env_id, self.goal, self.first_only = env_id, goal, first_only
        self.first: float | None = None
        self.start = time.process_time()

    def check(self, policy: Policy) -> None:
        if self.first is None:
            now = time.process_time()
            if self.goal.is_met(training.evaluate(self.env_id, policy, episodes=20)):
                self.first = now - self.start
            self.start += time.process_time() - now

    @property
    def is_done(self) -> bool:
        return self.first_only and self.first is not None

    def finish(self, policy: Policy) -> Result:
        if self.is_done:
            return Result(self.first, None, None)
        whole = time.process_time() - self.start
        self.check(policy)
        return Result(self.first, whole, training.evaluate(self.env_id, policy))


@unvalidated()
def run_ours(match: Match, lesson: ModuleType, seed: int, first_only: bool) -> Result:
    watch = Stopwatch(match.env_id, as_goal(lesson.GOAL, lesson.score), first_only)
    for snapshot in snapshots(lesson.trainers["fixed"](seed)):
        if (snapshot.iteration + 1) % match.iterations_between_checks == 0:
            watch.check(match.policy_of(lesson, snapshot.agent))
        if watch.is_done:
            break
    return watch.finish(match.policy_of(lesson, snapshot.agent))


def run_peer(match: Match, lesson: ModuleType, seed: int, first_only: bool) -> Result:
    watch = Stopwatch(match.env_id, as_goal(lesson.GOAL, lesson.score), first_only)
    env = make_vec_env(match.env_id, match.peer_envs, seed)
    model = match.peer("MlpPolicy", env, seed=seed, device="cpu", **match.peer_settings)

    def policy(obs: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(model.predict(obs.numpy(), deterministic=True)[0])

    def on_step(*_: object) -> bool:
        # One step past the boundary, so that the update which falls on it has been made.
        if model.num_timesteps % match.peer_steps_between_checks == match.peer_envs:
            watch.check(policy)
        return not watch.is_done

    model.learn(match.peer_steps, callback=on_step)
    return watch.finish(policy)


def compare(ours: list[Result], peer: list[Result]) -> dict[str, Any]:
    """The median times, their ratio, and its 95% bootstrap interval."""
    times = [[result.seconds for result in side] for side in (ours, peer)]
    ours_s, peer_s = map(statistics.median, times)
    # Each side is drawn on its own, since a seed means something different to each.
    random = np.random.default_rng(0)
    ours_drawn, peer_drawn = (np.median(random.choice(t, (10_000, len(t))), axis=1) for t in times)
    return {
        "ours_s": ours_s,
        "peer_s": peer_s,
        "ratio": peer_s / ours_s,
        "ratio_interval": np.percentile(peer_drawn / ours_drawn, [2.5, 97.5]).tolist(),
        "ours_runs": [asdict(result) for result in ours],
        "peer_runs": [asdict(result) for result in peer],
    }


def throughput(lesson: ModuleType, iterations: int = 60) -> dict[str, float]:
    """Steps a second for both PPOs, with lesson 09's networks, batch and epochs."""
    steps = iterations * 64 * 32

    def peer(seed: int) -> None:
        networks = {"net_arch": [32], "activation_fn": torch.nn.ReLU}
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
    parser.add_argument(
        "--seeds",
        type=int,
        choices=range(3, 51),
        metavar="3..50",
        help="default: 5, or 30 with --first-only",
    )
    parser.add_argument(
        "--first-only", action="store_true", help="stop each run when it first solves the task"
    )
    parser.add_argument("--only", choices=MATCHES, action="append", help="may be repeated")
    options = parser.parse_args()
    os.environ["CLINIC_DEVICE"] = "cpu"
    torch.set_num_threads(1)
    seeds = range(FIRST_SEED, FIRST_SEED + (options.seeds or (30 if options.first_only else 5)))
    results: dict[str, Any] = {"stable_baselines3": sb3.__version__}
    for name in options.only or MATCHES:
        match = MATCHES[name]
        lesson = load_lesson(select([match.lesson], LESSONS)[0])
        next(lesson.trainers["fixed"](0))  # the first optimizer imports much of torch
        # Turn about, so that a slow spell of the machine falls on both.
        pairs = [
            [run(match, lesson, seed, options.first_only) for run in (run_ours, run_peer)]
            for seed in seeds
        ]
        results[name] = row = compare(*(list(side) for side in zip(*pairs)))
        if name == "ppo":
            row |= throughput(lesson)
        low, high = row["ratio_interval"]
        print(
            f"{name}: {row['ours_s']:.2f} s against {row['peer_s']:.2f} s, "
            f"{row['ratio']:.1f} times as fast [{low:.1f}, {high:.1f}]",
            flush=True,
        )
        save(results, options.json)


if __name__ == "__main__":
    main()
