import torch
import torch.nn as nn
import torch.nn.functional as F

V, CONTEXT, NEW = 9, 3, 3
DTYPE = torch.float32


def next_logits(model, window):
    return model(window).float()


def rollout(model, prompts):
    tokens, logps = prompts, []
    for _ in range(NEW):
        logp = F.log_softmax(next_logits(model, tokens[:, -CONTEXT:]), dim=-1)
        token = torch.multinomial(logp.detach().exp(), num_samples=1)
        logps.append(logp.gather(1, token))
        tokens = torch.cat((tokens, token), dim=1)
    return tokens[:, CONTEXT:], torch.cat(logps, dim=1)


torch.manual_seed(220)
model = nn.Sequential(
    nn.Embedding(V, 12), nn.Flatten(), nn.Linear(12 * CONTEXT, 32), nn.Tanh(), nn.Linear(32, V)
).to(DTYPE)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)

for step in range(60):
    prompts = torch.randint(V, (6, CONTEXT)).repeat_interleave(8, dim=0)
    completions, logps = rollout(model, prompts)
    reward = (completions % 2 == 0).float().mean(dim=1).reshape(6, 8)
    advantage = (reward - reward.mean(1, True)) / (reward.std(1, keepdim=True) + 1e-4)
    loss = -(logps.mean(dim=1) * advantage.reshape(-1)).mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print("reward", reward.mean().item())
