from copy import deepcopy

import torch
from torch import nn


class Writer(nn.Module):
    def __init__(self, vocab=6, size=20):
        super().__init__()
        self.wte = nn.Embedding(vocab, size)
        self.lstm = nn.LSTM(size, size, batch_first=True)
        self.lm_head = nn.Linear(size, vocab)

    def forward(self, input_ids):
        return self.lm_head(self.lstm(self.wte(input_ids))[0])


class GRPOTrainer:
    beta, num_generations = 0.2, 8

    def __init__(self, model):
        self.model, self.ref_model = model, deepcopy(model).eval()
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, weight_decay=0.0)

    def per_token_logps(self, model, ids):
        logits = model(ids[:, :-1]).transpose(1, 2)
        return -nn.functional.cross_entropy(logits, ids[:, 1:], reduction="none")

    def training_step(self, prompts):
        ids = prompts.repeat_interleave(self.num_generations).unsqueeze(1)
        with torch.no_grad():
            while ids.size(1) < 5:
                token = torch.distributions.Categorical(logits=self.model(ids)[:, -1]).sample()
                ids = torch.column_stack([ids, token])
            ref_logps = self.per_token_logps(self.ref_model, ids)
        rewards = (ids.diff(dim=1) > 0).float().sum(1).view(len(prompts), -1)
        advantages = (rewards - rewards.mean(1, keepdim=True)).view(-1, 1)
        logps = self.per_token_logps(self.model, ids)
        log_ratio = logps - ref_logps
        kl = log_ratio.mean()
        loss = -(logps * advantages).mean() + self.beta * kl
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"reward": rewards.mean().item(), "kl": kl.item()}


torch.manual_seed(222)
trainer = GRPOTrainer(Writer())
for _ in range(35):
    metrics = trainer.training_step(torch.arange(6))
print(metrics)
