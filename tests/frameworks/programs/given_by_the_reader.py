"""What the lessons' library code takes for granted."""

import tiny_language_model as tiny
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

model, tokens = tiny.model(), torch.tensor([[3, 4, 5, 6]])


def make_trainer(**options):
    return GRPOTrainer(
        model=tiny.model(),
        reward_funcs=lambda completions, **_: [float(len(set(text))) for text in completions],
        args=GRPOConfig(**tiny.SETTINGS, **options, num_generations=4, max_completion_length=6),
        train_dataset=Dataset.from_dict({"prompt": ["a b", "c d e", "f", "g h"] * 4}),
        processing_class=tiny.tokenizer(),
    )
