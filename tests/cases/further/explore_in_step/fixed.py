import gymnasium as gym
import torch
import torch.nn.functional as F

N = 560
torch.manual_seed(211)
env = gym.make("Acrobot-v1", max_episode_steps=80)
env.action_space.seed(211)
w1 = (0.2 * torch.randn(32, 6)).requires_grad_()
b1 = torch.zeros(32, requires_grad=True)
w2 = (0.2 * torch.randn(3, 32)).requires_grad_()
b2 = torch.zeros(3, requires_grad=True)
optimizer = torch.optim.Adam([w1, b1, w2, b2], lr=2e-3)


def q_function(x):
    return F.linear(F.linear(x, w1, b1).relu(), w2, b2)


S, S2 = torch.empty(N, 6), torch.empty(N, 6)
A, R, alive = torch.empty(N, dtype=torch.long), torch.empty(N), torch.empty(N)
obs, _ = env.reset(seed=211)
for i in range(N):
    S[i] = torch.from_numpy(obs)
    with torch.no_grad():
        action = q_function(S[i]).argmax().item()
    command = env.action_space.sample() if torch.rand(()) < 0.8 - i / 1200 else action
    obs, reward, terminated, truncated, _ = env.step(command)
    A[i] = int(command)
    S2[i], R[i], alive[i] = torch.from_numpy(obs), reward, float(not terminated)
    if terminated or truncated:
        obs, _ = env.reset()

    if i >= 50 and i % 4 == 1:
        j = torch.randperm(i + 1)[:40]
        with torch.no_grad():
            y = R[j] + 0.95 * alive[j] * q_function(S2[j]).max(1).values
        loss = F.huber_loss((q_function(S[j]) * F.one_hot(A[j], 3)).sum(1), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(A.bincount().tolist(), loss.item())
