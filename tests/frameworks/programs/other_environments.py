"""Q-learning in the old gym or in PettingZoo. The second argument is 0 to leave the mask out."""

import random
import sys

import numpy as np
import torch

np.bool8 = np.bool_  # the old gym needs it
import gym  # noqa: E402
from gymnasium.spaces import Discrete  # noqa: E402
from pettingzoo import ParallelEnv  # noqa: E402
from pettingzoo.utils import parallel_to_aec  # noqa: E402


class Walkers(ParallelEnv):
    metadata, render_mode, possible_agents = {"name": "walkers"}, None, ["a", "b"]

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return self.look(), {agent: {} for agent in self.agents}

    def look(self):
        return {agent: np.random.randn(4).astype("f") for agent in self.possible_agents}

    def step(self, actions):
        over = random.random() < 0.15
        self.agents = [] if over else self.agents
        flags = [dict.fromkeys(actions, flag) for flag in (over, False)]
        return (
            self.look(),
            {k: 1.0 + a for k, a in actions.items()},
            *flags,
            {k: {} for k in actions},
        )


def old_gym():
    env = gym.make("CartPole-v1")
    for _ in range(20):
        obs, done = env.reset(), False
        while not done:
            reached, reward, done, _ = env.step(action := random.randrange(2))
            yield obs, action, reward, reached, done
            obs = reached


def parallel():
    env = Walkers()
    for _ in range(30):
        obs, _ = env.reset()
        while env.agents:
            actions = {agent: random.randrange(2) for agent in env.agents}
            reached, rewards, ends, *_ = env.step(actions)
            yield from ((obs[k], actions[k], rewards[k], reached[k], ends[k]) for k in actions)
            obs = reached


def turns():
    env = parallel_to_aec(Walkers())
    for _ in range(30):
        env.reset()
        waiting = {}
        for agent in env.agent_iter():
            obs, reward, done, *_ = env.last()
            if agent in waiting:
                yield *waiting[agent], reward, obs, done
            waiting[agent] = obs, None if done else random.randrange(2)
            env.step(waiting[agent][1])


memory = list({"gym": old_gym, "parallel": parallel, "turns": turns}[sys.argv[1]]())
q = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(q.parameters(), 0.01)
for _ in range(8):
    s, a, r, s2, end = (torch.tensor(np.array(c)) for c in zip(*random.sample(memory, 64)))
    target = r.float() + 0.9 * q(s2).detach().amax(1) * (1 - int(sys.argv[2]) * end.float())
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(q(s)[range(64), a], target).backward()
    optimizer.step()
