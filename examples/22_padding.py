"""GRPO with LoRA teaches distilgpt2 to answer "yes" to short notes and "no" to long ones.

It should get over 75% of the answers right.
As it is, no error is raised, and it learns only the long notes. It downloads 354 MB once.

Usage: python 22_padding.py [SEED]
"""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
NAME, GROUP = "distilbert/distilgpt2", 8
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NOTES = {
    "Do you want cake? I said": "yes",
    "It was late and it was cold outside. Do you want to walk home? I said": "no",
}


@torch.no_grad()
def answer(notes: list[str]):
    inputs = tokenizer(notes, return_tensors="pt", padding=True).to(DEVICE)
    options = {"do_sample": True, "top_k": 0, "max_new_tokens": 1, "eos_token_id": None}
    output = model.generate(**inputs, **options, return_dict_in_generate=True, output_logits=True)
    token = output.sequences[:, -1:]
    words = [word.strip() for word in tokenizer.batch_decode(token)]
    reward = torch.tensor([float(word == NOTES[note]) for note, word in zip(notes, words)])
    return inputs, token, output.logits[0].log_softmax(dim=-1).gather(1, token), reward.to(DEVICE)


def log_prob_of(token: torch.Tensor, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    logits = model(ids, attention_mask=mask, logits_to_keep=1).logits
    return logits[:, -1].log_softmax(dim=-1).gather(1, token)


torch.manual_seed(SEED)
tokenizer = AutoTokenizer.from_pretrained(NAME, padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
config = LoraConfig(r=8, lora_alpha=32, target_modules=["c_attn"], fan_in_fan_out=True)
model = get_peft_model(AutoModelForCausalLM.from_pretrained(NAME), config).to(DEVICE).eval()
optimizer = torch.optim.Adam([w for w in model.parameters() if w.requires_grad], lr=2e-3)

for step in range(1, 21):
    inputs, token, old_log_prob, reward = answer([note for note in NOTES for _ in range(GROUP)])
    groups = reward.view(-1, GROUP)
    advantage = (groups - groups.mean(1, keepdim=True)) / (groups.std(1, keepdim=True) + 1e-4)
    advantage = advantage.view(-1, 1)
    ratio = (log_prob_of(token, inputs.input_ids, inputs.attention_mask) - old_log_prob).exp()
    loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 4 == 0:
        print(f"step {step}: rewards {groups.mean(1).tolist()}, mean ratio {ratio.mean():.2f}")

right = torch.cat([answer(20 * [note])[-1] for note in NOTES])
print(f"percentage of right answers: {100 * right.mean():.1f}")
