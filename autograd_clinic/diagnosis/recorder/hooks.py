"""Connects the logs to PyTorch for the length of a recording, and disconnects them after it."""

import inspect
import linecache
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from traceback import walk_tb
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import TorchFunctionMode, handle_torch_function, has_torch_function

from ..facts import torch_internals
from ..facts.cells import is_cell
from ..facts.operations import Op, named
from ..facts.recording import Failure, Recording
from . import patches
from .backward import BackwardLog
from .caller_frames import CallerFrames, drop_caller_frame, drop_own_frames
from .calls import Effect, Function, identify
from .crashes import describe_crash
from .forward import ForwardLog
from .networks import NetworkLog
from .numbers import NumberLog
from .steps import StepLog
from .syncs import SyncLog
from .tracker import TensorRef, Tracker, tensors_in

# These choose a different kernel when they notice a mode, so they are recorded as one operation.
_FAST_PATH_MODULES = (nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder)
_is_compiling, _is_tracing = torch.compiler.is_compiling, torch_internals.is_tracing


class Recorder(TorchFunctionMode):
    """Sees every PyTorch call inside `running()`, and fills `recording`.

    `at_safe_point` is called after each backward pass and each optimizer step, in any thread. It
    may raise, to stop the run.
    """

    def __init__(self, at_safe_point: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self.recording = Recording()
        self._at_safe_point = at_safe_point
        self._tracker = Tracker(self.recording)
        self._numbers = NumberLog(self._tracker, self._is_watching)
        self._networks = NetworkLog(self._tracker)
        self._forward = ForwardLog(self._tracker, SyncLog(self._tracker), self._numbers)
        self._passes = BackwardLog(self._tracker, self._networks, self._numbers)
        self._steps = StepLog(self._tracker, self._networks, self._passes)
        self._functions: dict[Any, Function | None] = {}
        self._caller_frames = CallerFrames()
        self._thread = threading.get_ident()
        self._stepping: set[int] = set()
        self._busy = False  # inside a backward pass or a fast-path module
        self._in_step = False

    @contextmanager
    def running(self) -> Iterator[None]:
        processes = _other_processes()
        self.recording.earlier_cells = dict.fromkeys(filter(is_cell, list(linecache.cache)))
        try:
            with ExitStack() as undo:
                self._connect(undo)
                yield
            self.recording.ran_to_its_end = not self.recording.error
        except Exception as error:
            self._guarded(self._note_crash, error)
            raise
        finally:
            self._guarded(self._steps.notice_step_by_hand)
            self._guarded(self._steps.find_idle_optimizers)
            self._tracker.clear()
            self._caller_frames.clear()
            self.recording.started_processes = processes != _other_processes()
            self.recording.is_over = True

    def note_uncaught(self, error: BaseException) -> None:
        """Record the error that is ending the process, and clean its traceback for printing."""
        self._guarded(self._note_crash, error)
        drop_own_frames(error)

    def _connect(self, undo: ExitStack) -> None:
        for handle in (
            register_module_forward_pre_hook(self._before_module),
            register_module_forward_hook(self._after_module, always_call=True),
            register_optimizer_step_pre_hook(self._before_step),
            register_optimizer_step_post_hook(self._on_step),
        ):
            undo.callback(handle.remove)
        wrappers: list[tuple[Any, str, Callable[..., Any]]] = [
            (torch.optim.Optimizer, "add_param_group", self._on_new_optimizer),
            (torch.inference_mode, "__enter__", self._on_inference_mode),
            (torch_internals.VARIABLE_METACLASS, "__call__", self._on_variable),
            *((module_type, "forward", self._on_fast_path) for module_type in _FAST_PATH_MODULES),
        ]
        if not torch_internals.MODES_SEE_AUTOGRAD_BACKWARD:
            wrappers.append((torch.autograd, "backward", _show_backward_to_modes))
        for owner, name, around in wrappers:
            undo.enter_context(patches.wrapped(owner, name, around, self._is_watching))
        engine = torch_internals.RUNS_EVERY_BACKWARD
        undo.enter_context(patches.wrapped(*engine, self._on_pass_elsewhere, self._is_elsewhere))
        undo.enter_context(patches.swappable_despite(TensorRef))
        undo.enter_context(patches.fewer_full_collections())
        self._numbers.connect(undo)
        undo.enter_context(torch_internals.entered(self))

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
        call = self._caller_frames.for_caller(sys._getframe(1))
        if function is None:
            try:
                return call(func, args, kwargs)
            except BaseException as error:
                drop_caller_frame(error)
                raise
        effect = None if _is_tracing() else function.effect
        end = None
        if effect is Effect.FILLS_GRAD or effect is Effect.RETURNS_GRAD:
            end = self._begin_pass(effect is Effect.FILLS_GRAD, args, kwargs)
        elif effect is Effect.WRITES and args:
            self._guarded(self._forward.before_write, args[0])
        elif effect is Effect.SWITCHES_GRAD and args[0] != torch.is_grad_enabled():
            locator = self._tracker.locator
            self._forward.grad_disabled_at = None if args[0] else locator.locate_switch()

        sequence = torch_internals.next_sequence_number()
        try:
            result = call(func, args, kwargs)
        except BaseException as error:
            drop_caller_frame(error)
            if end is not None:
                end(error)
            elif effect is not None and isinstance(error, Exception):
                self._guarded(self._forward.record_failure, args, kwargs)
            raise
        if end is not None:
            end(None)
        elif effect is not None and effect is not Effect.SWITCHES_GRAD:
            try:
                if effect is Effect.SETS_GRAD:
                    self._passes.set_grad(*args)
                    return result
                if effect is not Effect.COMPUTES:
                    self._note_write_to_gradients(function, args)
                self._forward.record(function, args, kwargs, result, sequence)
            except Exception as error:
                self._note_blind_spot(error)
        return result

    def _note_write_to_gradients(self, function: Function, args: tuple) -> None:
        family, targets = function.op.family, tensors_in(args[:1])
        by_zero = bool(args) and isinstance(args[-1], (int, float)) and args[-1] == 0
        if function.op is named("zero") or (by_zero and family in (Op.CONSTANT, Op.MULTIPLY)):
            self._passes.zeroed(targets)
        elif family in (Op.MULTIPLY, Op.CLAMP) and self._passes.holds_a_gradient(targets):
            self._numbers.step_stats.gradients_written()

    def _begin_pass(
        self, fills_grad: bool, args: tuple, kwargs: dict[str, Any]
    ) -> Callable[[BaseException | None], None]:
        if self._guarded(self._steps.notice_step_by_hand):
            self._reach_safe_point()
        self._numbers.before_pass()
        finish = self._guarded(self._passes.begin, fills_grad, args, kwargs)
        self._busy = True

        def end(error: BaseException | None) -> None:
            self._busy = False
            if finish is not None:
                self._guarded(finish, error)
            if error is None or isinstance(error, Exception):
                self._reach_safe_point()

        return end

    def _reach_safe_point(self) -> None:
        with torch_internals.unwatched():
            self._at_safe_point()

    def _guarded(self, record: Callable[..., Any], *args: Any) -> Any:
        """Call `record`. Its error is only noted, since we must never break the user's code."""
        try:
            with torch_internals.unwatched():
                return record(*args)
        except Exception as error:
            self._note_blind_spot(error)
            return None

    def _note_blind_spot(self, error: Exception) -> None:
        site = self._tracker.locator.here()
        self.recording.blind_spots.add(f"an operation at {site} ({type(error).__name__})")

    def _is_active(self) -> bool:
        return not (_is_compiling() or self._busy or self.recording.is_over or _is_tracing())

    def _is_watching(self) -> bool:
        return self._is_active() and not self._is_elsewhere()

    def _is_elsewhere(self) -> bool:
        if not self._is_active() or threading.get_ident() == self._thread:
            return False
        self.recording.blind_spots.add("PyTorch code in other threads")
        return True

    def _before_module(self, module: nn.Module, args: tuple) -> None:
        if self._is_watching():
            self._in_step = False  # in case a step raised
            if torch_internals.is_scripted(module):
                self.recording.blind_spots.add("the inside of TorchScript modules")
            self._guarded(self._networks.enter, module, args)

    def _after_module(self, module: nn.Module, args: tuple, output: Any) -> None:
        if self._is_watching():
            self._guarded(self._networks.leave, module, output)

    def _before_step(self, optimizer: torch.optim.Optimizer, args: tuple, kwargs: dict) -> None:
        if self._is_active():
            self._stepping.add(id(optimizer))
        if self._is_watching():
            self._guarded(self._steps.before_step, optimizer)
            # A closure runs the user's forward and backward passes inside the step.
            self._in_step = not _has_closure(args, kwargs)

    def _on_step(self, optimizer: torch.optim.Optimizer, args: tuple, kwargs: dict) -> None:
        # The hooks fire twice for a subclass that calls `super().step()`.
        if not self._is_active() or id(optimizer) not in self._stepping:
            return
        self._stepping.discard(id(optimizer))
        if self._is_watching():
            self._in_step = False
            self._guarded(self._steps.stepped, optimizer, _has_closure(args, kwargs))
        else:
            self.recording.steps_in_threads += 1
        self._reach_safe_point()

    def _on_pass_elsewhere(self, run_backward: Any, *args: Any, **kwargs: Any) -> Any:
        result = run_backward(*args, **kwargs)
        self.recording.passes_in_threads += 1
        self._reach_safe_point()
        return result

    def _on_new_optimizer(self, add_group: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        add_group(optimizer, *args, **kwargs)
        self._guarded(self._steps.built, optimizer)

    def _on_inference_mode(self, enter: Any, context: Any) -> Any:
        self._forward.grad_disabled_at = self._tracker.locator.locate_switch()
        return enter(context)

    def _on_variable(self, create: Any, cls: type, *args: Any, **kwargs: Any) -> Any:
        result = self._caller_frames.for_caller(sys._getframe(2))(create, (cls, *args), kwargs)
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

    def _note_crash(self, error: BaseException) -> None:
        """Record a crash, and the NaN behind it if a distribution's own check raised the error."""
        self.recording.error = f"{type(error).__name__}: {error}"
        with suppress(SyntaxError):  # the source is gone, or is a cell with magics
            self.recording.crash = describe_crash(self._tracker, error)
        for frame, line in walk_tb(error.__traceback__) if (nan := self._tracker.last_nan) else ():
            in_a_distribution = "distributions" in frame.f_globals.get("__name__", "").split(".")
            if nan and (in_a_distribution or (frame.f_code.co_filename, line) == nan.site.place):
                self._tracker.keep(nan)
                self.recording.failures.append(Failure(nan.site, nan_input=nan))
                return


def _show_backward_to_modes(backward: Callable[..., None], *args: Any, **kwargs: Any) -> Any:
    """Send `torch.autograd.backward` through `__torch_function__`, as newer PyTorch does."""
    # The recorder reads every argument but the losses by its name.
    options = inspect.signature(backward).bind(*args, **kwargs).arguments
    losses = options.pop("tensors")
    if has_torch_function(tensors := tensors_in([losses])):
        return handle_torch_function(backward, tensors, losses, **options)
    return backward(losses, **options)


def _other_processes() -> object:
    """Return a value that changes when this process starts a worker, or a worker ends."""
    return os.times().children_user, {child.pid for child in multiprocessing.active_children()}


def _has_closure(args: tuple, kwargs: dict[str, Any]) -> bool:
    return any(map(callable, (*args[1:], *kwargs.values())))
