"""One training run, sent to another process and back, with the notebook's code as it is now."""

import io
import pickle
import site
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import torch

from helpers.training.runs import Run, Trainer, run_seed

Surroundings = dict[str, dict[str, Any]]


class Unfaithful(Exception):
    """In a worker, this run would not do what it does in the kernel."""


@dataclass(frozen=True)
class Job:
    trainer: Trainer
    score: Any
    seed: int

    def run(self, *on_progress: Any) -> Run:
        # Neither the run nor the next cell may depend on which runs this process did before.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            return run_seed(self.trainer, self.score, self.seed, *on_progress)


class Parcel:
    """`content` goes to `train_in_worker`, and its answer comes back to `unpack`."""

    def __init__(self, job: Job) -> None:
        packer = _Packer(file := io.BytesIO())
        packer.dump((job, _surroundings()))
        self.code = list(packer.code)
        packer.dump(self.code)
        self.content = file.getvalue()

    def unpack(self, answer: bytes) -> Run:
        """The run. What it printed and warned of appears now."""
        run, out, err, warned = _Unpacker(answer, self.code).load()
        for text, stream in ((out, sys.stdout), (err, sys.stderr)):
            if text:
                stream.write(text)
        for warning in warned:
            warnings.warn_explicit(*warning)
        return run


def warm_up(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports much of PyTorch


def train_in_worker(content: bytes) -> bytes:
    unpickler = pickle.Unpickler(io.BytesIO(content))
    (job, at_home), code = unpickler.load(), unpickler.load()
    before = cloudpickle.dumps(job)
    _compare(at_home)
    with (
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        warnings.catch_warnings(record=True) as caught,
    ):
        run = job.run()
    _compare(at_home)
    if cloudpickle.dumps(job) != before:
        raise Unfaithful("the run changes a variable of the notebook")
    warned = [(str(w.message), w.category, w.filename, w.lineno) for w in caught]
    _Returner(file := io.BytesIO(), code).dump((run, out.getvalue(), err.getvalue(), warned))
    return file.getvalue()


class _Packer(cloudpickle.Pickler):
    """Lists the classes and functions that it packs."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.code: list[object] = []

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, type | FunctionType):
            self.code.append(thing)
        return super().reducer_override(thing)


class _Returner(cloudpickle.Pickler):
    """Sends those back by number. A copy of a class would replace the notebook's own methods."""

    def __init__(self, file: io.BytesIO, code: list[object]) -> None:
        super().__init__(file)
        self.numbers = {id(thing): number for number, thing in enumerate(code)}

    def persistent_id(self, thing: object) -> int | None:
        return self.numbers.get(id(thing))


class _Unpacker(pickle.Unpickler):
    def __init__(self, answer: bytes, code: list[object]) -> None:
        super().__init__(io.BytesIO(answer))
        self.code = code

    def persistent_load(self, number: int) -> object:
        return self.code[number]


def _surroundings() -> Surroundings:
    """What does not travel: PyTorch's switches, and the modules that a learner may have edited."""
    switches = {
        "dtype": torch.get_default_dtype(),
        "gradients": torch.is_grad_enabled(),
        "anomaly mode": torch.is_anomaly_enabled(),
        "autocast": torch.is_autocast_enabled("cpu"),
        "watched": torch.overrides.has_torch_function((torch.empty(0),)),
    }
    installed = (sys.prefix, sys.base_prefix, site.getusersitepackages())
    editable = {
        name: _definitions(module, name)
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and (file := vars(module).get("__file__"))
        if name.split(".")[0] not in ("__main__", "autograd_clinic")
        if name.split(".")[0] == "helpers" or not file.startswith(installed)
    }
    return {"torch": switches, **editable}


def _definitions(owner: ModuleType | type, module: str) -> dict[str, Any]:
    """Its functions' code, its constants and the sizes of its collections."""
    found: dict[str, Any] = {}
    for name, thing in list(vars(owner).items()):
        if isinstance(thing, FunctionType):
            found[name] = thing.__code__
        elif (
            isinstance(thing, type) and thing.__module__ == module and owner is sys.modules[module]
        ):
            found[name] = _definitions(thing, module)
        elif name.startswith("__"):
            continue
        elif isinstance(thing, int | float | str | tuple):
            found[name] = repr(thing)
        elif isinstance(thing, list | dict | set):
            found[name] = len(thing)
    return found


def _compare(at_home: Surroundings) -> None:
    for name, here in _surroundings().items():
        if at_home.get(name, here) != here:
            raise Unfaithful(f"`{name}` is not as it is in the kernel")
