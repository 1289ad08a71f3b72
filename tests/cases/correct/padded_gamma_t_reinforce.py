"""Correct: padding is masked out, and gamma**t weights give the exact discounted gradient."""
import gymnasium as gym
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

GAMMA, EPISODES = 0.9, 5
torch.manual_seed(17)
env = gym.make("CartPole-v1", max_episode_steps=30)
policy = nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, 2))
opt = torch.optim.Adam(policy.parameters(), lr=1e-2, maximize=True)


@torch.no_grad()
def play(seed):
    obs, _ = env.reset(seed=seed)
    states, actions, rewards = [], [], []
    while True:
        states.append(torch.tensor(obs))
        noise = -torch.empty(2).exponential_().log()  # Gumbel-max draws from the softmax
        actions.append((policy(states[-1]) + noise).argmax().item())
        obs, reward, terminated, truncated, _ = env.step(actions[-1])
        rewards.append(reward)
        if terminated or truncated:
            return torch.stack(states), torch.tensor(actions), torch.tensor(rewards)


for update in range(10):
    episodes = [play(update * EPISODES + k) for k in range(EPISODES)]
    s, a, r = (pad_sequence(list(column), batch_first=True) for column in zip(*episodes))
    lengths = torch.tensor([len(episode[2]) for episode in episodes])
    clock = torch.arange(r.shape[1])
    valid = clock < lengths[:, None]
    weight = (r * GAMMA**clock).flip(1).cumsum(1).flip(1)  # gamma**t times the return from t
    baseline = (weight.sum(0) - weight) / (EPISODES - 1)
    logp = policy(s).log_softmax(-1).gather(-1, a[..., None])[..., 0]
    objective = (logp * (weight - baseline) * valid).sum() / EPISODES
    opt.zero_grad()
    objective.backward()
    opt.step()
print("mean length", lengths.float().mean().item())
