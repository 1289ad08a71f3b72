import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


class Recommender(nn.Module):
    def __init__(self, features, items):
        super().__init__()
        self.hidden = nn.Linear(features, 16)
        self.scores = nn.Linear(16, items)

    def forward(self, user):
        x = torch.tanh(self.hidden(user))
        return F.log_softmax(self.scores(x), dim=1)


rng = np.random.default_rng(119)
torch.manual_seed(119)
taste = rng.normal(size=(5, 3))
policy = Recommender(5, 3)
optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)
baseline, clicks = 0.3, []

for visit in range(200):
    user = rng.normal(size=5)
    log_p = policy(torch.tensor(user, dtype=torch.float32).unsqueeze(0))
    item = torch.multinomial(log_p.exp(), 1).item()
    click = float(item == np.argmax(user @ taste))
    loss = -log_p[0, item] * (click - baseline)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    baseline += 0.05 * (click - baseline)
    clicks.append(click)
print("click rate", np.mean(clicks[-80:]))
