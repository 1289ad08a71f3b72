"""One test for each private API. A failure here means that a new PyTorch has changed it."""

import gc
import sys
from unittest import mock

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from autograd_clinic.diagnosis.facts import torch_internals as internals


class Names(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen.append(func.__name__)
        return func(*args, **(kwargs or {}))


def weight():
    return torch.ones(2, requires_grad=True)


@pytest.mark.parametrize("comes_back", [True, False])
def test_entered_survives_an_interrupt_while_the_mode_is_off_the_stack(comes_back):
    def interrupt(frame, event, function):
        is_leaving = event == "call" and frame.f_code.co_name == "__exit__"
        has_popped = event == "return" and frame.f_code.co_name == "_pop_mode"
        if is_leaving if comes_back else has_popped:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught, internals.entered(Names()):
        sys.setprofile(interrupt)
        torch.nn.functional.relu(weight())
    del caught
    gc.collect()
    assert torch._C._len_torch_function_stack() == 0


def test_grad_switch():
    with Names() as mode, torch.no_grad():
        pass
    assert internals.GRAD_SWITCH in mode.seen


def test_foreach():
    with Names() as mode:
        torch._foreach_add_([torch.ones(1)], 1)
    assert mode.seen[-1] == internals.FOREACH + "add_"


def test_variable_metaclass():
    with mock.patch.object(internals.VARIABLE_METACLASS, "__call__", lambda *_: "intercepted"):
        assert torch.autograd.Variable(weight()) == "intercepted"
        assert isinstance(torch.Tensor([1.0]), torch.Tensor)


def test_sequence_numbers():
    expected = internals.next_sequence_number()
    assert internals.sequence_number((weight() * 2).grad_fn) == expected


def test_view_base():
    whole = torch.ones(2)
    assert internals.view_base(whole[:1]) is whole and internals.view_base(whole) is None


def test_unwatched():
    with Names() as mode, internals.unwatched():
        torch.ones(1)
    assert mode.seen == []


def test_norms():
    assert internals.norms([torch.tensor([3.0, 4.0])]) == [5]


def test_saved_tensors_can_be_read_after_a_write():
    data = torch.ones(2)
    product = weight() * data
    data.add_(1)
    assert internals.can_read_saved_tensors()
    assert [t.data_ptr() for t in internals.saved_tensors(product.grad_fn)] == [data.data_ptr()]


def test_decorated_code():
    def inner():
        return internals.decorated_code(sys._getframe(1))

    for decorator in (torch.no_grad(), torch.inference_mode(), torch.autocast("cpu")):
        assert decorator(inner)() is inner.__code__
    assert inner() is None


def test_is_compiled():
    compiled = torch.compile(lambda x: x.sin() * 2, backend="aot_eager")
    assert internals.is_compiled(compiled(weight()).grad_fn)
    assert not internals.is_compiled(weight().sin().grad_fn)


def test_version():
    assert internals.version(torch.ones(1).add_(1)) == 1


def test_every_backward_goes_through_the_engine_function():
    with mock.patch.object(*internals.RUNS_EVERY_BACKWARD, return_value=(weight(),)) as engine:
        weight().sum().backward()
        torch.autograd.grad(weight().sum(), weight())
    assert engine.call_count == 2


def test_swap_looks_for_references_there():
    with (
        mock.patch.object(*internals.SWAP_INPUTS_FOR_REFERENCES_IN),
        pytest.raises(RuntimeError, match="weakref"),
    ):
        torch.utils.swap_tensors(torch.ones(1), torch.ones(1))


def test_is_tracing():
    seen = []

    def note(x):
        seen.append(internals.is_tracing())
        return x + 1

    note(torch.ones(1)), make_fx(note)(torch.ones(1))
    assert seen == [False, True]
    if internals.HAS_TORCHSCRIPT:
        torch.jit.trace(note, torch.ones(1), check_trace=False)
        assert seen == [False, True, True]


def test_is_dispatched_in_python():
    seen = [internals.is_dispatched_in_python(torch.nn.Parameter(torch.ones(1)))]
    torch.vmap(lambda x: seen.append(internals.is_dispatched_in_python(x)) or x)(torch.ones(1))
    with FlopCounterMode(display=False):
        seen.append(internals.is_dispatched_in_python(torch.ones(1)))
    assert seen == [False, True, True]


def test_is_in_custom_function():
    class Asks(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return torch.tensor(internals.is_in_custom_function())

    assert Asks.apply(weight())
    for outside in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        with outside():
            assert not internals.is_in_custom_function()
