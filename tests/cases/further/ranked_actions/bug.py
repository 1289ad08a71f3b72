import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn


class Dueling(nn.Module):
    def __init__(self, n_in, n_out):
        super().__init__()
        self.shared = nn.Sequential(nn.Linear(n_in, 32), nn.ReLU())
        self.state_value, self.edge = nn.Linear(32, 1), nn.Linear(32, n_out)

    def forward(self, x):
        h = self.shared(x)
        edge = self.edge(h)
        return self.state_value(h) + edge - edge.mean(-1, keepdim=True)

    def pick(self, obs, epsilon):
        if np.random.random() < epsilon:
            return np.random.randint(self.edge.out_features)
        q = self(torch.tensor(obs)[None]).detach().numpy().ravel()
        ranking = np.argsort(q)
        return int(ranking[0])


np.random.seed(216)
torch.manual_seed(216)
env = gym.make("Acrobot-v1", max_episode_steps=70)
net, target = Dueling(6, 3), Dueling(6, 3)
optimizer = torch.optim.Adam(net.parameters(), lr=1e-3)
transitions = []

for epsilon in np.linspace(0.7, 0.1, 8):
    target.load_state_dict(net.state_dict())
    obs, _ = env.reset(seed=len(transitions))
    terminated = truncated = False
    while not (terminated or truncated):
        action = net.pick(obs, epsilon)
        following, reward, terminated, truncated, _ = env.step(action)
        transitions.append((obs, action, np.float32(reward), following, terminated))
        obs = following
        if len(transitions) > 40 and len(transitions) % 4 == 0:
            chosen = [transitions[i] for i in np.random.permutation(len(transitions))[:32]]
            o, a, r, f, end = torch.utils.data.default_collate(chosen)
            with torch.no_grad():
                y = torch.where(end, r, r + 0.99 * target(f).amax(1))
            loss = nn.functional.mse_loss(net(o).gather(1, a[:, None]).flatten(), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
print(loss.item())
