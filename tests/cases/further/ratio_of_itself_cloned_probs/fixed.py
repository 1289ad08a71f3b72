import torch
import torch.nn as nn
from torch.distributions import Categorical


class Tuner:
    def __init__(self, vocab=6):
        self.embed = nn.Embedding(vocab, 14)
        self.cell = nn.GRUCell(14, 14)
        self.out = nn.Linear(14, vocab)
        self.opt = torch.optim.Adam(nn.ModuleList([self.embed, self.cell, self.out]).parameters())

    def respond(self, prompt):
        token, h, tokens, probs, entropy = prompt, None, [], [], 0.0
        for _ in range(3):
            h = self.cell(self.embed(token), h)
            dist = Categorical(logits=self.out(h))
            token = dist.sample()
            tokens.append(token)
            probs.append(dist.probs[range(len(token)), token])
            entropy = entropy + dist.entropy().mean()
        return torch.stack(tokens), torch.stack(probs), entropy

    def step(self):
        prompt = torch.randint(6, (32,))
        tokens, probs, entropy = self.respond(prompt)
        reward = -(tokens - prompt).abs().float().mean(0)
        advantage = (reward - reward.mean()) / (reward.std() + 1e-6)
        behaviour = probs.detach().clone()
        weight = (probs / behaviour).prod(0)
        self.opt.zero_grad()
        (-(weight * advantage).mean() - 0.01 * entropy).backward()
        self.opt.step()
        return reward.mean().item()


torch.manual_seed(105)
tuner = Tuner()
curve = [tuner.step() for _ in range(60)]
print(curve[0], curve[-1])
