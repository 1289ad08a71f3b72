"""Correct: a lagging, hotter sampler is corrected by importance weights from its own log-probs."""
import collections
import copy

import torch
from torch import nn

torch.manual_seed(29)
VOCAB, LENGTH, PROMPTS, GROUP = 6, 4, 4, 6
policy = nn.Sequential(nn.Embedding(VOCAB, 12), nn.Tanh(), nn.Linear(12, VOCAB))
sampler, reference = copy.deepcopy(policy), copy.deepcopy(policy)
opt = torch.optim.AdamW(policy.parameters(), lr=0.01, weight_decay=0.0)


def score(model, tokens):
    return model(tokens[:, :-1]).log_softmax(2).gather(2, tokens[:, 1:, None]).squeeze(2)


@torch.no_grad()
def rollout():
    tokens = torch.randint(VOCAB, (PROMPTS, 1)).repeat_interleave(GROUP, 0)
    drawn = []
    for _ in range(LENGTH):
        dist = torch.distributions.Categorical(logits=sampler(tokens[:, -1]) / 1.2)
        token = dist.sample()
        drawn.append(dist.log_prob(token))
        tokens = torch.cat([tokens, token[:, None]], 1)
    reward = (tokens[:, 1:] == (tokens[:, :-1] + 2) % VOCAB).float().mean(1).view(PROMPTS, GROUP)
    adv = (reward - reward.mean(1, keepdim=True)) / (reward.std(1, keepdim=True) + 1e-4)
    return tokens, torch.stack(drawn, 1), adv.view(-1, 1)


queue = collections.deque([rollout()])
for step in range(1, 25):
    queue.append(rollout())
    tokens, behaviour, adv = queue.popleft()
    with torch.no_grad():
        proximal, anchor = score(policy, tokens), score(reference, tokens)
        weight = (proximal - behaviour).exp().clamp(max=2.0)
    for minibatch in torch.randperm(PROMPTS * GROUP).chunk(2):
        opt.zero_grad()
        for i in minibatch.chunk(2):
            logp = score(policy, tokens[i])
            ratio = (logp - proximal[i]).exp()
            gain = torch.min(ratio * adv[i], ratio.clamp(0.8, 1.28) * adv[i])
            gap = anchor[i] - logp
            loss = (weight[i] * (0.02 * (gap.exp() - gap - 1) - gain)).mean()
            (loss / 2).backward()
        nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        opt.step()
    if step % 3 == 0:
        sampler.load_state_dict(policy.state_dict())
