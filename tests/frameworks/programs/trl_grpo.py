import sys

import tiny_language_model as tiny
from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

options = {"beta": 0.05, "num_iterations": 2} if "epochs" in sys.argv else {}
GRPOTrainer(
    model=tiny.model(),
    reward_funcs=lambda completions, **_: [float(text.count("a")) for text in completions],
    args=GRPOConfig(**tiny.SETTINGS, **options, num_generations=4, max_completion_length=6),
    train_dataset=Dataset.from_dict({"prompt": ["a b", "c d e", "f", "g h"] * 4}),
    processing_class=tiny.tokenizer(),
    peft_config=LoraConfig(r=2, task_type="CAUSAL_LM") if "lora" in sys.argv else None,
).train()
