import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3.common.vec_env import DummyVecEnv

th.manual_seed(111)
rng = np.random.default_rng(111)
venv = DummyVecEnv([lambda: gym.make("Acrobot-v1", max_episode_steps=15) for _ in range(3)])
venv.seed(111)


def build():
    return th.nn.Sequential(th.nn.Linear(6, 32), th.nn.ReLU(), th.nn.Linear(32, 3))


q_net, q_target = build(), build()
optimizer = th.optim.Adam(q_net.parameters(), lr=1e-3)
data = []

obs = venv.reset()
for it in range(160):
    if it % 20 == 0:
        q_target.load_state_dict(q_net.state_dict())
    with th.no_grad():
        actions = q_net(th.as_tensor(obs)).argmax(1).numpy()
    actions = np.where(rng.random(3) < 0.4, rng.integers(3, size=3), actions)
    new_obs, rewards, dones, infos = venv.step(actions)
    for k, info in enumerate(infos):
        terminal = dones[k] and not info["TimeLimit.truncated"]
        following = info["terminal_observation"] if dones[k] else new_obs[k]
        data.append((obs[k], actions[k], rewards[k], following, np.float32(terminal)))
    obs = new_obs

    if it >= 20:
        picked = [data[j] for j in rng.integers(len(data), size=48)]
        o, a, r, o_next, term = map(th.as_tensor, map(np.stack, zip(*picked)))
        with th.no_grad():
            td_target = r + 0.99 * (1 - term) * q_target(o_next).amax(1)
        current = th.take_along_dim(q_net(o), a[:, None], 1).squeeze(1)
        loss = th.nn.functional.smooth_l1_loss(current, td_target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
venv.close()
print(loss.item())
