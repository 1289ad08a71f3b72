import torch
import torch.nn as nn
from torch.distributions import Categorical
from torch.utils.checkpoint import checkpoint_sequential

VOCAB, CONTEXT = 7, 3
torch.manual_seed(191)
embed = nn.Embedding(VOCAB, 8).requires_grad_(False)
stack = nn.Sequential(
    nn.Linear(8 * CONTEXT, 32),
    nn.GELU(),
    nn.Linear(32, 32),
    nn.GELU(),
    nn.LayerNorm(32),
    nn.Linear(32, VOCAB),
)
opt = torch.optim.AdamW(stack.parameters(), lr=3e-3)

for step in range(50):
    text = torch.randint(VOCAB, (8, CONTEXT)).repeat_interleave(6, 0)
    with torch.no_grad():
        for _ in range(CONTEXT):
            logits = stack(embed(text[:, -CONTEXT:]).flatten(1))
            text = torch.cat([text, Categorical(logits=logits).sample()[:, None]], 1)
    reward = (text[:, CONTEXT:] == text[:, :CONTEXT]).float().sum(1).view(8, 6)
    adv = reward - (reward.sum(1, keepdim=True) - reward) / 5
    windows = embed(text[:, :-1].unfold(1, CONTEXT, 1)).flatten(2)
    logits = checkpoint_sequential(stack, 2, windows, use_reentrant=True)
    logp = Categorical(logits=logits).log_prob(text[:, CONTEXT:]).sum(1)
    loss = -(adv.flatten() * logp).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()

print(reward.mean().item())
