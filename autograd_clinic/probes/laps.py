"""Lets a script that ends before its trial is decided go on learning, in a further *lap*.

Every lap has the same seed, so each layer starts with the same numbers as in the last lap. Those
identify it, and its copies too.
"""

import gc
import hashlib

import torch
from torch import nn

Layers = dict[str, list[torch.Tensor]]


def _modules() -> list[nn.Module]:
    return [thing for thing in gc.get_objects() if issubclass(type(thing), nn.Module)]


class Lap:
    def __init__(self, learned: Layers) -> None:
        self.learned = learned
        self._earlier = _modules()  # a notebook's other networks are none of ours
        self._layers: list[tuple[str, list[nn.Parameter]]] = []

    def begin(self) -> None:
        """Give the new networks what the last lap learned. Call it once they exist."""
        earlier = set(map(id, self._earlier))
        for module in (module for module in _modules() if id(module) not in earlier):
            weights = [w for w in module.parameters(recurse=False) if not nn.parameter.is_lazy(w)]
            numbers = b"".join(w.detach().cpu().float().numpy().tobytes() for w in weights)
            self._layers.append((hashlib.sha256(numbers).hexdigest(), weights))
        for key, weights in self._layers:
            for weight, old in zip(weights, self.learned.get(key, ())):
                weight.data.copy_(old.view_as(weight))

    def end(self, trained: set[int]) -> None:
        """Keep the weights. Of a layer and its copies, the one in an optimizer counts."""
        for key, weights in self._layers:
            if weights and (key not in self.learned or weights[0].data_ptr() in trained):
                self.learned[key] = [weight.detach().clone() for weight in weights]
