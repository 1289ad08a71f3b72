import copy
import random

import torch
import torch.nn as nn

WORDS = ["the", "cat", "dog", "runs", "sleeps", "fast"]
LIKED = {("the", "cat"), ("the", "dog"), ("cat", "sleeps"), ("dog", "runs"), ("runs", "fast")}


def judge(sentence):
    words = [WORDS[i] for i in sentence]
    return sum(pair in LIKED for pair in zip(words, words[1:]))


random.seed(85)
torch.manual_seed(85)
bigram = nn.Sequential(nn.Embedding(6, 10), nn.Linear(10, 6), nn.Softmax(-1))
prior = copy.deepcopy(bigram).requires_grad_(False)
opt = torch.optim.SGD(bigram.parameters(), lr=0.05)
average = 0.0

for step in range(60):
    losses, marks = [], []
    for _ in range(6):
        sentence, logp, penalty = [0], 0.0, 0.0
        for _ in range(3):
            context = torch.tensor(sentence[-1])
            p, p0 = bigram(context), prior(context)
            word = random.choices(range(6), p.tolist())[0]
            sentence.append(word)
            logp = logp + p[word].log()
            penalty = penalty + torch.log(p[word] / p0[word])
        marks.append(judge(sentence))
        losses.append(0.3 * penalty - (marks[-1] - average) * logp)
    opt.zero_grad()
    torch.stack(losses).mean().backward()
    opt.step()
    average += 0.2 * (sum(marks) / 6 - average)

print("average mark", average)
