"""Connects the logs to PyTorch for the length of a recording, and disconnects them after it."""

import functools
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import TorchFunctionMode

from autograd_clinic.facts import torch_internals
from autograd_clinic.facts.operations import Op, named
from autograd_clinic.facts.recording import Failure, Recording
from autograd_clinic.recorder.backward import BackwardLog
from autograd_clinic.recorder.calls import Effect, Function, identify
from autograd_clinic.recorder.forward import ForwardLog
from autograd_clinic.recorder.networks import NetworkLog
from autograd_clinic.recorder.steps import StepLog
from autograd_clinic.recorder.syncs import SyncLog
from autograd_clinic.recorder.tracker import Tracker, tensors_in

# These choose a different kernel when they notice a mode, so they are recorded as one operation.
_FAST_PATH_MODULES = (nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder)
_is_compiling = torch.compiler.is_compiling


class Recorder(TorchFunctionMode):
    """Records inside `running()`. `after_step` follows each optimizer step, and may raise."""

    def __init__(self, after_step: Callable[[Recording], None] = lambda recording: None) -> None:
        super().__init__()
        self.recording = Recording()
        self._after_step = after_step
        self._tracker = Tracker(self.recording)
        self._forward = ForwardLog(self._tracker, SyncLog(self._tracker))
        self._networks = NetworkLog(self._tracker)
        self._passes = BackwardLog(self._tracker, self._networks)
        self._steps = StepLog(self._tracker, self._networks, self._passes)
        self._functions: dict[Any, Function | None] = {}
        self._undo = ExitStack()
        self._thread = threading.get_ident()
        self._busy = False  # inside a backward pass or a fast-path module
        self._in_step = False

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with self._undo:
                self._connect()
                yield
        except Exception as error:
            self._note_crash(error)
            raise
        finally:
            self._guarded(self._steps.find_idle_optimizers)
            self._tracker.clear()
            self.recording.is_over = True

    def _connect(self) -> None:
        for handle in (
            register_module_forward_pre_hook(self._before_module),
            register_module_forward_hook(self._after_module, always_call=True),
            register_optimizer_step_pre_hook(self._before_step),
            register_optimizer_step_post_hook(self._on_step),
        ):
            self._undo.callback(handle.remove)
        self._wrap(torch.optim.Optimizer, "add_param_group", self._on_new_optimizer)
        self._wrap(torch.inference_mode, "__enter__", self._on_inference_mode)
        self._wrap(torch_internals.VARIABLE_METACLASS, "__call__", self._on_variable)
        for module_type in _FAST_PATH_MODULES:
            self._wrap(module_type, "forward", self._on_fast_path)
        self._undo.enter_context(_fewer_full_collections())
        self._undo.enter_context(self)

    def __torch_function__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if _is_compiling() or self._in_step:
            return func(*args, **kwargs)
        try:
            function = self._functions[func]
        except KeyError:
            function = self._functions[func] = identify(func)
        if function is None:
            return func(*args, **kwargs)
        effect = function.effect
        if effect is Effect.FILLS_GRAD or effect is Effect.RETURNS_GRAD:
            return self._run_backward(effect is Effect.FILLS_GRAD, func, args, kwargs)
        if effect is Effect.SWITCHES_GRAD:
            if args[0] != torch.is_grad_enabled():
                locate = self._tracker.locator.locate_switch
                self._forward.switched_off_at = None if args[0] else locate()
            return func(*args, **kwargs)

        sequence = torch_internals.next_sequence_number()
        try:
            result = func(*args, **kwargs)
        except Exception:
            self._guarded(self._forward.record_failure, args, kwargs)
            raise
        try:
            if effect is Effect.SETS_GRAD:
                self._passes.set_grad(*args)
            else:
                if effect is not Effect.COMPUTES and _writes_zeros(function, args):
                    self._passes.zeroed(tensors_in(args[:1]))
                self._forward.record(function, args, kwargs, result, sequence)
        except Exception as error:
            self._note_blind_spot(error)
        return result

    def _run_backward(
        self, fills_grad: bool, func: Any, args: tuple, kwargs: dict[str, Any]
    ) -> Any:
        end = self._guarded(self._passes.begin, fills_grad, args, kwargs)
        failure, self._busy = None, True
        try:
            return func(*args, **kwargs)
        except BaseException as error:
            failure = error
            raise
        finally:
            self._busy = False
            if end is not None:
                self._guarded(end, failure)
            del failure  # its traceback holds this frame, and the cycle would keep the graph

    def _guarded(self, record: Callable[..., Any], *args: Any) -> Any:
        """A tensor that the recorder cannot read must never break the code that it watches."""
        try:
            with torch_internals.unwatched():
                return record(*args)
        except Exception as error:
            self._note_blind_spot(error)
            return None

    def _note_blind_spot(self, error: Exception) -> None:
        site, _ = self._tracker.locator.locate()
        self.recording.blind_spots.add(f"an operation at {site} ({type(error).__name__})")

    def _is_watching(self) -> bool:
        if _is_compiling() or self._busy:
            return False
        if threading.get_ident() != self._thread:
            self.recording.blind_spots.add("PyTorch code in other threads")
            return False
        return True

    def _before_module(self, module: nn.Module, args: tuple) -> None:
        if self._is_watching():
            self._in_step = False  # in case a step raised
            if isinstance(module, torch.jit.ScriptModule):
                self.recording.blind_spots.add("the inside of TorchScript modules")
            self._guarded(self._networks.enter, module, args)

    def _after_module(self, module: nn.Module, args: tuple, output: Any) -> None:
        if self._is_watching():
            self._networks.leave(module, output)

    def _before_step(self, optimizer: torch.optim.Optimizer, args: tuple, kwargs: dict) -> None:
        if self._is_watching():
            # A closure runs the user's forward and backward passes inside the step.
            self._in_step = not _has_closure(args, kwargs)

    def _on_step(self, optimizer: torch.optim.Optimizer, args: tuple, kwargs: dict) -> None:
        if self._is_watching():
            self._in_step = False
            self._guarded(self._steps.stepped, optimizer, _has_closure(args, kwargs))
            self._after_step(self.recording)

    def _wrap(self, owner: type, attribute: str, around: Callable[..., Any]) -> None:
        """Route a method that no hook or mode reports through `around(original, *args)`."""
        original = next(vars(cls)[attribute] for cls in owner.__mro__ if attribute in vars(cls))
        if attribute in vars(owner):
            self._undo.callback(setattr, owner, attribute, original)
        else:
            self._undo.callback(delattr, owner, attribute)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._is_watching():
                return around(original, *args, **kwargs)
            return original(*args, **kwargs)

        setattr(owner, attribute, wrapper)

    def _on_new_optimizer(self, add_group: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        add_group(optimizer, *args, **kwargs)
        self._guarded(self._steps.built, optimizer)

    def _on_inference_mode(self, enter: Any, context: Any) -> Any:
        self._forward.switched_off_at = self._tracker.locator.locate_switch()
        return enter(context)

    def _on_variable(self, create: Any, cls: type, *args: Any, **kwargs: Any) -> Any:
        result = create(cls, *args, **kwargs)
        self._record_whole("Variable", args[:1], result)
        return result

    def _on_fast_path(self, forward: Any, module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        inputs = (*args, *kwargs.values(), *module.parameters())
        # Hiding from the mode would also hide a tensor subclass from its own overrides.
        if any(type(t) not in (Tensor, nn.Parameter) for t in tensors_in(inputs)):
            return forward(module, *args, **kwargs)
        self._busy = True
        try:
            with torch_internals.unwatched():
                result = forward(module, *args, **kwargs)
        finally:
            self._busy = False
        self._record_whole("attention", inputs, result)
        return result

    def _record_whole(self, op: str, inputs: tuple, result: Any) -> None:
        site, via = self._tracker.locator.locate()
        self._guarded(
            self._forward.results, named(op), tensors_in(inputs), tensors_in([result]), site, via
        )

    def _note_crash(self, error: Exception) -> None:
        """A distribution rejects NaN in Python, so no operation fails; the traceback tells."""
        nan, traceback = self._tracker.last_nan, error.__traceback__
        while nan is not None and traceback is not None:
            if (traceback.tb_frame.f_code.co_filename, traceback.tb_lineno) == (
                nan.site.file,
                nan.site.line,
            ) or "distributions" in traceback.tb_frame.f_globals.get("__name__", "").split("."):
                self._tracker.keep(nan)
                self.recording.failures.append(Failure(nan.site, nan_input=nan))
                return
            traceback = traceback.tb_next


@contextmanager
def _fewer_full_collections() -> Iterator[None]:
    """Recorded values live for a few updates, which makes Python scan its whole heap in vain."""
    young, middle, old = before = gc.get_threshold()
    ours = young, 20 * middle, 10 * old
    gc.set_threshold(*ours)
    try:
        yield
    finally:
        if gc.get_threshold()[:2] == ours[:2]:  # unless the watched code chose its own
            gc.set_threshold(*before)


def _writes_zeros(function: Function, args: tuple) -> bool:
    by_zero = isinstance(args[-1], (int, float)) and args[-1] == 0 if args else False
    family = function.op.family
    return function.op is named("zero") or (by_zero and family in (Op.CONSTANT, Op.MULTIPLY))


def _has_closure(args: tuple, kwargs: dict[str, Any]) -> bool:
    return any(map(callable, (*args[1:], *kwargs.values())))
