import sys

import tiny_language_model as tiny
from datasets import Dataset
from peft import LoraConfig
from trl import DPOConfig, DPOTrainer

pairs = {
    "prompt": ["a b", "c"] * 8,
    "chosen": [" a a", " a b a"] * 8,
    "rejected": [" h", " g f"] * 8,
}
DPOTrainer(
    model=tiny.model(),
    args=DPOConfig(**tiny.SETTINGS, gradient_accumulation_steps=2),
    train_dataset=Dataset.from_dict(pairs),
    processing_class=tiny.tokenizer(),
    peft_config=LoraConfig(r=2, task_type="CAUSAL_LM") if "lora" in sys.argv else None,
).train()
