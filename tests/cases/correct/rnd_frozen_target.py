"""Correct: RND's target stays frozen, and its novelty return is non-episodic by design."""
import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

T, GAMMA = 48, 0.95
torch.manual_seed(12)


def mlp(outputs):
    return nn.Sequential(nn.Linear(4, 24), nn.Tanh(), nn.Linear(24, outputs))


env = gym.make("CartPole-v1", max_episode_steps=35)
policy, critic, predictor = mlp(2), mlp(2), mlp(8)
target_net = mlp(8).requires_grad_(False)
opt = torch.optim.Adam([*policy.parameters(), *critic.parameters()], lr=3e-3)
rnd_opt = torch.optim.Adam(predictor.parameters(), lr=1e-3)

obs, _ = env.reset(seed=12)
for update in range(14):
    rows = []
    for _ in range(T):
        with torch.no_grad():
            action = Categorical(logits=policy(torch.tensor(obs))).sample().item()
        nxt, reward, terminated, truncated, _ = env.step(action)
        ended = terminated or truncated
        rows.append([torch.tensor(x) for x in (obs, action, reward, nxt, terminated, ended)])
        obs = env.reset()[0] if ended else nxt
    s, a, r, s2, terminal, ended = map(torch.stack, zip(*rows))
    novelty = (predictor(s2) - target_net(s2)).square().mean(1)
    with torch.no_grad():
        ahead = critic(s2)[:, 0]
        task, curiosity = ahead[-1], critic(torch.tensor(obs))[1]
        returns = torch.zeros(T, 2)
        for t in reversed(range(T)):
            if ended[t]:
                task = 0.0 if terminal[t] else ahead[t]
            task = r[t] + GAMMA * task
            curiosity = novelty[t] + GAMMA * curiosity
            returns[t, 0], returns[t, 1] = task, curiosity
    error = returns - critic(s)
    advantage = error.detach() @ torch.tensor([1.0, 0.5])
    logp = Categorical(logits=policy(s)).log_prob(a)
    opt.zero_grad()
    (0.5 * error.square().mean() - (logp * advantage).mean()).backward()
    opt.step()
    rnd_opt.zero_grad()
    novelty.mean().backward()
    rnd_opt.step()
print("novelty", novelty.mean().item())
