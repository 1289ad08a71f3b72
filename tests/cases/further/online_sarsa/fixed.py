import gymnasium as gym
import numpy as np
import torch

np.random.seed(104)
torch.manual_seed(104)
env = gym.make("CartPole-v1")
Q = torch.nn.Sequential(torch.nn.Linear(4, 20), torch.nn.Tanh(), torch.nn.Linear(20, 2))
sgd = torch.optim.SGD(Q.parameters(), lr=0.01)


def q_values(s):
    return Q.forward(torch.FloatTensor(s))


def choose(s, eps=0.3):
    if np.random.uniform() < eps:
        return np.random.choice(2)
    return int(np.argmax(q_values(s).detach().numpy()))


S, _ = env.reset(seed=104)
A = choose(S)
finished = 0
for step in range(200):
    S_, R, terminated, truncated, _ = env.step(A)
    A_ = choose(S_)
    U = R if terminated else R + 0.95 * q_values(S_)[A_].item()
    error = (U - q_values(S)[A]) ** 2
    sgd.zero_grad()
    error.backward()
    sgd.step()
    S, A = S_, A_
    if terminated or truncated:
        finished += 1
        S, _ = env.reset()
        A = choose(S)
print(finished, "episodes")
