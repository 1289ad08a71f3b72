import gymnasium as gym
import torch
import torch.nn as nn


def collect(env, steps):
    log = {"cell": [], "move": [], "pay": [], "after": [], "over": []}
    cell, _ = env.reset(seed=6)
    for _ in range(steps):
        move = int(env.action_space.sample())
        after, pay, terminated, truncated, _ = env.step(move)
        if terminated and pay == 0:
            pay = -1
        for key, item in zip(log, (cell, move, float(pay), after, terminated)):
            log[key].append(item)
        cell = env.reset()[0] if terminated or truncated else after
    return {key: torch.tensor(column) for key, column in log.items()}


def fit(data):
    eye = torch.eye(16)
    q = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    opt = torch.optim.Adam(q.parameters(), lr=1e-2)
    for sweep in range(15):
        with torch.no_grad():
            best = q(eye[data["after"]]).max(dim=1).values
            labels = data["pay"] + 0.95 * best
        for idx in torch.randperm(len(labels)).split(64):
            guess = q(eye[data["cell"][idx]]).gather(1, data["move"][idx, None])
            loss = (guess[:, 0] - labels[idx]).square().mean()
            opt.zero_grad()
            loss.backward()
            opt.step()
    return q(eye).argmax(1).view(4, 4)


if __name__ == "__main__":
    torch.manual_seed(6)
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    lake.action_space.seed(6)
    print(fit(collect(lake, 640)))
