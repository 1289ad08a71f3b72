"""Records which network is running, and names networks and tensors after the user's variables."""

import itertools
from typing import Any
from weakref import WeakValueDictionary

from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from ..facts.graph import Call, Network
from ..facts.sites import Site
from .names import names_in_scope
from .tracker import Tracker, tensors_in

# Code that makes a new network in every update must not pay for a search each time.
MAX_SEARCHES = 200


class NetworkLog:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self._networks = WeakIdKeyDictionary()
        self._outermost = WeakIdKeyDictionary()
        self._running: list[tuple[int, Call | None]] = []
        self._named: WeakValueDictionary[str, nn.Module] = WeakValueDictionary()
        self._searches = 0

    def enter(self, module: nn.Module, args: tuple) -> None:
        tracker = self.tracker
        outer = tracker.call
        self._running.append((id(module), outer))
        network = self._networks.get(module)
        if network is not None and not network.weights:
            return
        site = tracker.locator.here() if outer is None else outer.site
        if outer is None and module not in self._outermost:
            self._add_outermost(module, site)
        elif outer is not None and network is None:
            self._adopt(module, outer.outermost.network, site)
        network = network or self._network(module, site, {}, type(module).__name__)
        if network.weights:
            tracker.call = Call(network, site, outer)
        if outer is None:
            for tensor in tensors_in(args):
                if tensor.requires_grad and tensor.is_leaf:
                    tracker.weight_of(tensor, site).fed_to_network = True

    def leave(self, module: nn.Module, output: Any) -> None:
        if not self._running or self._running[-1][0] != id(module):
            return  # the recording began inside this call
        call, self.tracker.call = self.tracker.call, self._running.pop()[1]
        if call is not self.tracker.call:
            for tensor in tensors_in([output]):
                value = self.tracker.known(tensor)
                if value is not None and value.call is not None:
                    value.output_of = call

    def name_tensors(self) -> dict[int, str]:
        """Name the live tensors after the variables that hold them now."""
        names = self._search()
        for tensor, value in self.tracker.live():
            if name := names.get(id(tensor)):
                value.name = name
                if value.weight is not None and not value.weight.name:
                    value.weight.name = name
        return names

    def _search(self) -> dict[int, str]:
        self._searches += 1
        return names_in_scope(self._named) if self._searches <= MAX_SEARCHES else {}

    def _add_outermost(self, module: nn.Module, site: Site) -> None:
        self._outermost[module] = True
        if next(module.parameters(), None) is None:
            return
        names = self._search()
        name = self._network(module, site, names, type(module).__name__).name
        for path, part in module.named_modules(prefix=name):
            self._network(part, site, names, path).holders += 1
        for attribute in vars(module).values():
            # Layers in a plain list are not submodules, but they still deserve their names.
            for part in attribute if type(attribute) in (list, tuple) else ():
                if isinstance(part, nn.Module):
                    self._network(part, site, names, name)

    def _adopt(self, layer: nn.Module, owner: Network, site: Site) -> None:
        """Add a layer to a network that had it assigned after its first call."""
        whole = next((m for m in self._outermost if self._networks.get(m) is owner), None)
        for path, part in whole.named_modules(prefix=owner.name) if whole is not None else ():
            if part is layer:
                owner.weights += self._network(layer, site, {}, path).weights

    def _distinct(self, name: str, module: nn.Module) -> str:
        """Return `name`, with a number such as `#2` if another live network has it already."""
        for number in itertools.count(1):
            numbered = f"{name}#{number}" if number > 1 else name
            if self._named.setdefault(numbered, module) is module:
                break
        return numbered

    def _network(self, module: nn.Module, site: Site, names: dict[int, str], path: str) -> Network:
        if module not in self._networks:
            name = self._distinct(names.get(id(module), path), module)
            network = self._networks[module] = Network(name, [])
            for name, parameter in module.named_parameters(prefix=network.name):
                if not nn.parameter.is_lazy(parameter):
                    weight = self.tracker.weight_of(parameter, site)
                    weight.name = weight.name or names.get(id(parameter), name)
                    weight.network = weight.network or network
                    network.weights.append(weight)
        return self._networks[module]
