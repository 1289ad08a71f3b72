import sys

import tiny_language_model as tiny
import torch
from peft import LoraConfig, get_peft_model

model = tiny.model()
if "reentrant" in sys.argv:
    model.gradient_checkpointing_enable({"use_reentrant": True})
    model.enable_input_require_grads()
model = get_peft_model(
    model, LoraConfig(r=2, task_type="CAUSAL_LM", use_dora="dora" in sys.argv)
).train()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(4):
    tokens = torch.randint(3, len(tiny.WORDS), (4, 6))
    model(input_ids=tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
