import gymnasium as gym
import torch
import torch.nn as nn
from torch.distributions import Categorical

torch.manual_seed(41)
envs = gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * 6)
actor = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
critic = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1), nn.Flatten(0))
opt = torch.optim.RMSprop([*actor.parameters(), *critic.parameters()], lr=1e-3)
obs = torch.tensor(envs.reset(seed=41)[0])
done = torch.zeros(6, dtype=torch.bool)

for update in range(70):
    losses = []
    for _ in range(4):
        dist = Categorical(logits=actor(obs))
        action = dist.sample()
        nxt, reward, term, trunc, _ = envs.step(action.numpy())
        nxt = torch.tensor(nxt)
        with torch.no_grad():
            tail = critic(nxt).masked_fill(torch.tensor(term), 0.0)
        delta = torch.tensor(reward).float() + 0.98 * tail - critic(obs)
        per_env = 0.5 * delta**2 - dist.log_prob(action) * delta.detach()
        losses.append(per_env[~done])
        obs, done = nxt, torch.tensor(term | trunc)
    loss = torch.cat(losses).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    if update % 20 == 0:
        print(update, loss.item(), int(done.sum()))
envs.close()
