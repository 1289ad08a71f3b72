"""Correct: PPO under normalising wrappers; the time limit adds the final value to the reward."""
import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Normal

torch.manual_seed(8)
GAMMA, T = 0.95, 96
env = gym.wrappers.ClipAction(gym.make("Pendulum-v1", max_episode_steps=35))
env = gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(env), gamma=GAMMA)
env = gym.wrappers.ClipReward(env, -10, 10)
actor = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))
critic = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))
log_std = nn.Parameter(torch.zeros(1))
params = [*actor.parameters(), *critic.parameters(), log_std]
opt = torch.optim.Adam(params, lr=1e-3)
states, actions = torch.zeros(T, 3), torch.zeros(T, 1)
logps, rewards, ends, values, adv = (torch.zeros(T) for _ in range(5))
obs, _ = env.reset(seed=8)
for update in range(4):
    with torch.no_grad():
        for t in range(T):
            states[t] = torch.as_tensor(obs)
            dist = Normal(actor(states[t]), log_std.exp())
            action = dist.sample()
            actions[t], logps[t] = action, dist.log_prob(action).sum()
            values[t] = critic(states[t]).item()
            obs, reward, terminated, truncated, _ = env.step(action.numpy())
            if truncated and not terminated:
                reward += GAMMA * critic(torch.as_tensor(obs).float()).item()
            rewards[t], ends[t] = float(reward), float(terminated or truncated)
            if terminated or truncated:
                obs, _ = env.reset()
        following, gae = critic(torch.as_tensor(obs).float()).item(), 0.0
        for t in reversed(range(T)):
            delta = rewards[t] + GAMMA * following * (1 - ends[t]) - values[t]
            gae = delta + GAMMA * 0.9 * (1 - ends[t]) * gae
            adv[t], following = gae, values[t]
        returns = adv + values
    for epoch in range(3):
        for i in torch.randperm(T).split(32):
            logp = Normal(actor(states[i]), log_std.exp()).log_prob(actions[i]).sum(1)
            ratio = (logp - logps[i]).exp()
            a = (adv[i] - adv[i].mean()) / (adv[i].std() + 1e-8)
            loss = torch.max(-a * ratio, -a * ratio.clamp(0.8, 1.2)).mean()
            loss = loss + 0.5 * (critic(states[i])[:, 0] - returns[i]).square().mean()
            opt.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(params, 0.5)
            opt.step()
