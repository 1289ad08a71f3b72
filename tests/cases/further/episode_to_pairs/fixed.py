import copy

import gymnasium as gym
import numpy as np
import torch

rng = np.random.default_rng(207)
torch.manual_seed(207)
env = gym.make("CartPole-v1")
q = torch.nn.Sequential(torch.nn.Linear(4, 36), torch.nn.GELU(), torch.nn.Linear(36, 2))
optimizer = torch.optim.NAdam(q.parameters(), lr=2e-3)
store = np.empty((0, 11), dtype=np.float32)


def run_episode(seed):
    path, moves, pay, dead = [env.reset(seed=seed)[0]], [], [], []
    stop = False
    while not stop:
        scores = q(torch.tensor(path[-1])).tolist()
        moves.append(int(rng.integers(2) if rng.random() < 0.6 else np.argmax(scores)))
        obs, reward, terminated, truncated, _ = env.step(moves[-1])
        path.append(obs)
        pay.append(reward)
        dead.append(terminated)
        stop = terminated or truncated
    return [
        np.r_[path[t], path[t + 1], moves[t], pay[t], dead[t]]
        for t in range(len(path) - 1)
    ]


for generation in range(12):
    for k in range(3):
        store = np.vstack([store, run_episode(3 * generation + k)]).astype(np.float32)
    frozen = copy.deepcopy(q)
    for _ in range(10):
        b = torch.from_numpy(store[rng.choice(len(store), 40)])
        with torch.no_grad():
            y = b[:, 9] + 0.95 * (1 - b[:, 10]) * frozen(b[:, 4:8]).max(1).values
        loss = torch.mean((q(b[:, :4]).gather(1, b[:, 8:9].long()).squeeze() - y) ** 2)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(len(store), "rows,", store[:, 10].sum(), "terminal")
