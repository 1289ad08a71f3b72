import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

torch.manual_seed(117)
env = gym.make(next(name for name in gym.registry if name.startswith("Taxi-")), max_episode_steps=25)
actor = nn.Sequential(nn.Embedding(500, 12), nn.Tanh(), nn.Linear(12, 6))
critic = nn.Sequential(nn.Embedding(500, 12), nn.Tanh(), nn.Linear(12, 1))
optimizer = torch.optim.Adam([{"params": actor.parameters()}, {"params": critic.parameters()}])


def distribution(states, legal=None):
    logits = actor(states)
    if legal is not None:
        logits = logits.masked_fill(~legal, -1e8)
    return Categorical(logits=logits)


@torch.no_grad()
def episode(seed):
    state, info = env.reset(seed=seed)
    rows, rewards = [], []
    terminated = truncated = False
    while not terminated and not truncated:
        x, legal = torch.tensor(state), torch.tensor(info["action_mask"], dtype=torch.bool)
        dist = distribution(x, legal)
        action = dist.sample()
        rows.append([x, legal, action, dist.log_prob(action)])
        state, reward, terminated, truncated, info = env.step(action.item())
        rewards.append(reward)
    ret = torch.tensor(0.0) if terminated else critic(torch.tensor(state))[0]
    for row, reward in zip(reversed(rows), reversed(rewards)):
        ret = reward + 0.9 * ret
        row.append(ret)
    return rows


for rnd in range(10):
    rows = [row for k in range(3) for row in episode(3 * rnd + k)]
    states, legal, actions, old_logp, returns = map(torch.stack, zip(*rows))
    adv = returns - critic(states).squeeze(1).detach()
    adv = (adv - adv.mean()) / (adv.std() + 1e-8)
    for _ in range(4):
        logp = distribution(states).log_prob(actions)
        ratio = torch.exp(logp - old_logp)
        surrogate = torch.minimum(ratio * adv, torch.clip(ratio, 0.8, 1.2) * adv)
        loss = 0.5 * (critic(states).squeeze(1) - returns).pow(2).mean() - surrogate.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(loss.item())
