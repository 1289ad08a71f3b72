"""The pretrained language models that the lessons train, from the Hugging Face hub."""

from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from transformers import AutoModelForCausalLM, PreTrainedModel

__all__ = ["download", "load_model"]

# A repository also holds the same weights in other formats, which come to several GB.
FILES = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")


def is_downloaded(name: str) -> bool:
    return all(isinstance(try_to_load_from_cache(name, file), str) for file in FILES)


def download(name: str) -> str:
    """Return the folder with a model's files. Only the first call needs the network."""
    if Path(name).is_dir():
        return name
    try:
        offline = is_downloaded(name)
        paths = [hf_hub_download(name, file, local_files_only=offline) for file in FILES]
    except Exception as error:  # the hub's client raises many kinds
        raise OSError(
            f"Could not download {name} from huggingface.co ({type(error).__name__}). Check the "
            "network and the free disk space, and run this again. For a machine with no network, "
            "run `autograd-clinic check --download` on another one, and copy its folder "
            "~/.cache/huggingface."
        ) from None
    return str(Path(paths[-1]).parent)


def load_model(name: str) -> PreTrainedModel:
    """Load a GPT-2 in float32 and without dropout, so that sampling and scoring agree."""
    folder = download(name)
    had_bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.disable_progress_bar()  # loading is quick, and the lessons do it often
    try:
        model = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=torch.float32,
            use_kernels=False,  # on a GPU they would be one more download, in the middle of a run
            **dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0.0),
        )
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()
    # With `logits_to_keep` the head gets a slice, which a CPU multiplies ten times more slowly.
    model.lm_head.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    return model
