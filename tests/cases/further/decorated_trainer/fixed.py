import gymnasium as gym
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 32)
        self.pi = nn.Linear(32, 2)
        self.v = nn.Linear(32, 1)

    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            h = self.fc(x).relu()
            logits, value = self.pi(h), self.v(h)
        return logits.float(), value.float().squeeze(-1)


def fit(net, env, episodes):
    optimizer = torch.optim.Adam(net.parameters(), lr=4e-3)
    for n in range(episodes):
        seen = [torch.tensor(env.reset(seed=n)[0])]
        taken, rewards = [], []
        fell = timed_out = False
        while not (fell or timed_out):
            with torch.no_grad():
                taken.append(net(seen[-1])[0].softmax(-1).multinomial(1))
            obs, reward, fell, timed_out, _ = env.step(taken[-1].item())
            seen.append(torch.tensor(obs))
            rewards.append(reward)
        logits, values = net(torch.stack(seen))
        returns = [0.0 if fell else values[-1].item()]
        for reward in reversed(rewards):
            returns.append(reward + 0.95 * returns[-1])
        advantage = torch.tensor(returns[:0:-1]) - values[:-1]
        logp = logits[:-1].log_softmax(-1).gather(1, torch.stack(taken)).squeeze(1)
        loss = (0.1 * advantage.square() - logp * advantage.detach()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print("probe", net(torch.zeros(4))[1].item())


torch.manual_seed(120)
fit(Net(), gym.make("CartPole-v1"), 30)
