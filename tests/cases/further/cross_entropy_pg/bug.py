import gymnasium as gym
import torch
import torch.nn.functional as F

torch.manual_seed(116)
env = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))
model = torch.nn.Sequential(
    torch.nn.Linear(4, 10),
    torch.nn.ReLU(),
    torch.nn.Linear(10, 2),
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def discount_and_normalize(rewards):
    out = torch.zeros(len(rewards))
    cumulative = 0.0
    for i in range(len(rewards) - 1, -1, -1):
        cumulative = cumulative * 0.95 + rewards[i]
        out[i] = cumulative
    return (out - out.mean()) / (out.std() + 1e-7)


for episode in range(40):
    observation, info = env.reset(seed=episode)
    inputs, labels, rewards = [], [], []
    while "episode" not in info:
        inputs.append(torch.tensor(observation))
        with torch.no_grad():
            labels.append(torch.multinomial(F.softmax(model(inputs[-1]), dim=0), 1))
        observation, reward, _, _, info = env.step(labels[-1].item())
        rewards.append(reward)

    scores = F.cross_entropy(model(torch.stack(inputs)), torch.cat(labels), reduction="none")
    loss = -torch.mean(scores * discount_and_normalize(rewards))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(list(env.return_queue)[-8:])
