import gymnasium as gym
import numpy as np
import torch
from torch.distributions import MultivariateNormal


class Darts(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.wind = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.wind.copy(), {}

    def step(self, aim):
        hit = aim + self.wind
        return hit.clip(-1, 1), -float(np.linalg.norm(hit)), True, False, {}


def clipped_objective(new, old, advantage, clip=0.2):
    ratio = torch.exp(new - old)
    return torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


torch.manual_seed(215)
board = Darts()
board.reset(seed=215)
arm = torch.nn.Sequential(torch.nn.Linear(2, 12), torch.nn.Tanh(), torch.nn.Linear(12, 2))
cov = 0.15 * torch.eye(2)
optimizer = torch.optim.Adam(arm.parameters(), lr=4e-3)

for leg in range(16):
    throws = []
    for _ in range(32):
        wind = torch.from_numpy(board.reset()[0])
        with torch.no_grad():
            dist = MultivariateNormal(arm(wind), cov)
            aim = dist.sample()
        score = board.step(aim.numpy())[1]
        throws.append((wind, aim, dist.log_prob(aim), torch.tensor(score)))
    winds, aims, old, scores = (torch.stack(c) for c in zip(*throws))
    advantage = (scores - scores.mean()) / (scores.std() + 1e-6)
    for _ in range(4):
        new = MultivariateNormal(arm(winds), cov).log_prob(aims)
        loss = -clipped_objective(new, old, advantage)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print("mean score", scores.mean().item())
