import torch
import torch.nn as nn
from torch.distributions import Categorical

V, PROMPT, NEW = 9, 2, 3
torch.manual_seed(65)
lm = nn.Sequential(nn.Embedding(V, 12), nn.Flatten(-2), nn.Linear(24, 32), nn.GELU())
lm.append(nn.Linear(32, V))
opt = torch.optim.Adam(lm.parameters(), lr=5e-3)


def amp():
    return torch.amp.autocast(device_type="cpu", dtype=torch.bfloat16)


def surrogate(text, old, adv):
    logits = lm(text[:, :-1].unfold(1, PROMPT, 1)).float()
    ratio = (Categorical(logits=logits).log_prob(text[:, PROMPT:]) - old).exp()
    return -torch.min(ratio * adv, ratio.clamp(0.8, 1.2) * adv).mean()


for batch in range(20):
    text, old = torch.randint(V, (40, PROMPT)), []
    with torch.no_grad(), amp():
        for _ in range(NEW):
            dist = Categorical(logits=lm(text[:, -PROMPT:]).float())
            token = dist.sample()
            old.append(dist.log_prob(token))
            text = torch.cat([text, token[:, None]], 1)
    score = (text[:, PROMPT:] == text[:, :NEW]).float().mean(1, keepdim=True)
    adv = (score - score.mean()) / (score.std() + 1e-6)
    for epoch in range(4):
        with amp():
            loss = surrogate(text, torch.stack(old, 1), adv)
        opt.zero_grad()
        loss.backward()
        opt.step()

print("score", score.mean().item())
