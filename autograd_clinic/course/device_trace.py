"""Records the operations of a forward pass, with the tensors that each one reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


@dataclass
class TracedCall:
    name: str
    inputs: list[Tensor]
    output: Tensor | None = None  # None if it raised

    @property
    def mixes_devices(self) -> bool:
        """PyTorch lets a CPU tensor with no dimensions mix with any device."""
        is_a_copy = self.name in ("to", "copy_", "type_as", "__getitem__")
        return not is_a_copy and len({t.device for t in self.inputs if t.dim()}) > 1


class ForwardTrace(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[TracedCall] = []

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        inputs = [tensor for _, tensor in _tensors_in([*args, kwargs], "")]
        operation = TracedCall(function.__name__, inputs)
        try:
            result = function(*args, **(kwargs or {}))
        except Exception:
            self.operations.append(operation)
            raise
        # A call that returns its input, such as a move to the same device, has done nothing.
        if isinstance(result, Tensor) and not any(result is tensor for tensor in inputs):
            operation.output = result
            self.operations.append(operation)
        return result


def kept_tensors(network: nn.Module) -> dict[Tensor, str]:
    """Name each tensor that the network keeps, whether it is registered or not."""
    return {tensor: name.removeprefix(".") for name, tensor in _tensors_in(network, "")}


def _tensors_in(holder: object, path: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(holder, Tensor):
        yield path, holder
    elif isinstance(holder, nn.Module):
        plain = {name: part for name, part in vars(holder).items() if not name.startswith("_")}
        for name, part in (holder._parameters | holder._buffers | holder._modules | plain).items():
            yield from _tensors_in(part, f"{path}.{name}")
    elif isinstance(holder, list | tuple | dict):
        for key, part in holder.items() if isinstance(holder, dict) else enumerate(holder):
            yield from _tensors_in(part, f"{path}[{key!r}]")
