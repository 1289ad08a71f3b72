import torch
from torch import nn

DIGITS, QUESTIONS, SAMPLES = 5, 12, 6


class Adder(nn.Module):
    def __init__(self):
        super().__init__()
        self.digits = nn.Embedding(DIGITS, 10)
        self.mlp = nn.Sequential(nn.Linear(20, 40), nn.ReLU(), nn.Linear(40, 2 * DIGITS - 1))

    def forward(self, question):
        return torch.distributions.Categorical(logits=self.mlp(self.digits(question).flatten(-2)))


def grade(question, answer):
    return (question.sum(-1) == answer).float().unsqueeze(-1)


def group_advantages(rewards):
    return rewards - rewards.mean(dim=1, keepdim=True)


torch.manual_seed(219)
adder = Adder()
optimizer = torch.optim.Adam(adder.parameters(), lr=1e-2)
for step in range(80):
    question = torch.randint(DIGITS, (QUESTIONS, 1, 2)).expand(-1, SAMPLES, -1)
    dist = adder(question)
    answer = dist.sample()
    rewards = grade(question, answer)
    advantages = group_advantages(rewards).squeeze(-1)
    loss = -(advantages * dist.log_prob(answer)).mean()
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(adder.parameters(), 1.0)
    optimizer.step()
print("accuracy", rewards.mean().item())
