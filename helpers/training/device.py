"""Where and how the lessons compute."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.distributions import Categorical, Distribution, Normal


def prepare(max_threads: int = 1) -> torch.device:
    """Cap torch's threads and return the training device."""
    # Small networks gain nothing from threads, and learners on one server starve each other.
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(min(max_threads, os.cpu_count() or 1))
    return training_device()


def training_device() -> torch.device:
    """Return `CLINIC_DEVICE`, else CUDA, else the CPU."""
    name = os.environ.get("CLINIC_DEVICE", "").strip().lower()
    if not name:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    available = ["cpu"]
    if torch.cuda.is_available():
        available += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        available.append("mps")
    if name not in available:
        raise RuntimeError(
            f"CLINIC_DEVICE is {name!r}, but this PyTorch can only use: {', '.join(available)}. "
            "Set it to one of those, or unset it, and restart the kernel."
        )
    return torch.device(name)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"CUDA ({torch.cuda.get_device_name(device)})"
    return device.type.upper()


@contextmanager
def own_random_state(seed: int) -> Iterator[None]:
    """Seed the CPU and the training device for the block, and then put their states back."""
    device = training_device()
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"):
        torch.manual_seed(seed)
        yield


@contextmanager
def unvalidated() -> Iterator[None]:
    """Switch off the distributions' checks for NaN, each of which makes a GPU wait."""
    try:
        Normal(0.0, -1.0)  # PyTorch has no public way to read the setting
        was_on = False
    except ValueError:
        was_on = True
    Distribution.set_default_validate_args(False)
    earlier, Categorical.sample = Categorical.sample, _sample  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        Distribution.set_default_validate_args(was_on)
        Categorical.sample = earlier  # type: ignore[method-assign]


_pytorchs_sample = Categorical.sample


def _sample(policy: Categorical, sample_shape: tuple[int, ...] = ()) -> Tensor:
    """Sample as `torch.multinomial` does, but on a GPU without its checks.

    There a NaN would trip a device-side assert, and the kernel would have to be restarted.
    """
    if policy.probs.is_cpu:
        return _pytorchs_sample(policy, sample_shape)
    noise = policy.probs.new_empty(*sample_shape, *policy.probs.shape).exponential_()
    return (policy.probs.detach() / noise).argmax(dim=-1)


def check_samples_on_the_cpu() -> None:
    """Until `unvalidated` ends, let a NaN make sampling raise, as it does on the CPU."""

    def sample(policy: Categorical, sample_shape: tuple[int, ...] = ()) -> Tensor:
        on_the_cpu = Categorical(policy.probs.cpu())
        return _pytorchs_sample(on_the_cpu, sample_shape).to(policy.probs.device)

    Categorical.sample = sample  # type: ignore[method-assign,assignment]
