import gymnasium as gym
import torch
import torch.nn as nn
from torch.distributions.categorical import Categorical

num_envs, num_steps, gamma, gae_lambda = 4, 48, 0.99, 0.95
torch.manual_seed(109)
envs = gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")] * num_envs)
actor = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
critic = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1), nn.Flatten(-2))
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3, eps=1e-5)

next_obs = torch.Tensor(envs.reset(seed=109)[0])
next_done = torch.zeros(num_envs)
for iteration in range(7):
    obs = torch.zeros(num_steps + 1, num_envs, 4)
    dones = torch.zeros(num_steps + 1, num_envs)
    actions, logprobs, rewards, terms = (torch.zeros(num_steps, num_envs) for _ in range(4))
    obs[0], dones[0] = next_obs, next_done
    for step in range(num_steps):
        with torch.no_grad():
            probs = Categorical(logits=actor(next_obs))
            action = probs.sample()
        actions[step], logprobs[step] = action, probs.log_prob(action)
        raw, reward, term, trunc, _ = envs.step(action.numpy())
        next_obs, next_done = torch.Tensor(raw), torch.Tensor(term | trunc)
        rewards[step], terms[step] = torch.tensor(reward), torch.tensor(term)
        obs[step + 1], dones[step + 1] = next_obs, next_done

    with torch.no_grad():
        values = critic(obs)
        advantages, lastgaelam = torch.zeros_like(rewards), 0
        for t in reversed(range(num_steps)):
            delta = rewards[t] + gamma * values[t + 1] * (1 - terms[t]) - values[t]
            lastgaelam = delta + gamma * gae_lambda * (1 - dones[t + 1]) * lastgaelam
            advantages[t] = lastgaelam
    b_obs, b_actions, b_logprobs = obs[:-1].flatten(0, 1), actions.flatten(), logprobs.flatten()
    b_adv, b_returns = advantages.flatten(), (advantages + values[:-1]).flatten()
    b_inds = torch.arange(num_steps * num_envs)[dones[:-1].flatten() == 0]

    for epoch in range(3):
        for mb in b_inds[torch.randperm(len(b_inds))].chunk(3):
            newlogprob = Categorical(logits=actor(b_obs[mb])).log_prob(b_actions[mb])
            ratio = (newlogprob - b_logprobs[mb]).exp()
            adv = (b_adv[mb] - b_adv[mb].mean()) / (b_adv[mb].std() + 1e-8)
            pg_loss = torch.max(-adv * ratio, -adv * ratio.clamp(0.8, 1.2)).mean()
            v_loss = 0.5 * ((critic(b_obs[mb]) - b_returns[mb]) ** 2).mean()
            optimizer.zero_grad()
            (pg_loss + 0.5 * v_loss).backward()
            optimizer.step()
envs.close()
print("episodes in last rollout", dones[1:].sum().item())
