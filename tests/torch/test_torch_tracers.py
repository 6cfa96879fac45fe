"""PyTorch's tracers are refused, and its modes that only watch are let through."""

import contextlib

import numpy as np
import pytest
import torch
from frameworks import OPERATIONS, Operation, prepared
from processes import run
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)
from torch.utils.flop_counter import FlopCounterMode

import sparsa
from sparsa import nn

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)

NAMES = "to_dense", "from_dense", "add", "scale rows", "var", "rows", "sort", "softmax", "topk"
NAMES += "spmv", "dense @ sparse", "spgemm", "sddmm", "mttkrp", "concatenate"
CASES = {name: OPERATIONS[name] for name in NAMES} | {
    "attention": Operation(lambda a, x: nn.attention(x, x, x, a.pattern), (3, 3), x=(1, 3, 2)),
    "conv": Operation(lambda a, x: nn.conv(a, x), (1, 4, 2), x=(3, 2, 2), split=2),
    "to_scipy": Operation(lambda a: torch.tensor(a.mT.to_scipy().toarray())),
    "a key alone": Operation(lambda a, x: a.astype(torch.float64)[(x > 0).long()], x=(3,)),
    "large": Operation(lambda a, x: (a * x).sum(0), (400, 400), x=(400,)),
}


def of_last(name):
    """The case as a function of its last operand, while the others stay NumPy's, and that one."""
    function, arrays = prepared(CASES[name])
    return (lambda x: function(*arrays[:-1], x)), torch.tensor(arrays[-1])


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Wrapper(torch.Tensor):
    """A subclass with no storage of its own."""

    def __new__(cls, inner):
        made = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        made.inner = inner
        return made

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        args, kwargs = tree_map(lambda x: getattr(x, "inner", x), (args, kwargs or {}))
        return tree_map(lambda x: cls(x) if torch.is_tensor(x) else x, function(*args, **kwargs))


class Tape:
    def __init__(self):
        super().__init__()
        self.steps = []

    def record(self, function, types, args=(), kwargs=None):
        self.steps.append((function, args, kwargs or {}, function(*args, **(kwargs or {}))))
        return self.steps[-1][-1]

    def replay(self, old, new):
        swapped = {id(old): new}
        for function, *given, result in self.steps:
            args, kwargs = tree_map(lambda x: swapped.get(id(x), x), given)
            pairs = zip(tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True)
            swapped.update({id(x): y for x, y in pairs if torch.is_tensor(x)})


class DispatchTape(Tape, TorchDispatchMode):
    __torch_dispatch__ = Tape.record


class FunctionTape(Tape, TorchFunctionMode):
    __torch_function__ = Tape.record


def replayed(function, x, kind=DispatchTape):
    with kind() as tape:
        function(x)
    tape.replay(x, -x)


def faked(function, x):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        function(mode.from_tensor(x))


def fx(**options):
    return lambda f, x: make_fx(f, _allow_non_fake_inputs=True, **options)(x)


TRACERS = {
    "functionalize": (lambda f, x: torch.func.functionalize(f)(x), "torch.func"),
    "vmap": (lambda f, x: torch.func.vmap(f)(x[None]), "torch.func"),
    "vjp": (torch.func.vjp, "torch.func"),
    "jvp": (lambda f, x: torch.func.jvp(f, (x,), (x,)), "torch.func"),
    "make_fx": (fx(), "make_fx"),
    "make_fx before dispatch": (fx(pre_dispatch=True), "make_fx"),
    "make_fx of fakes": (fx(tracing_mode="fake"), "make_fx"),
    "make_fx of symbols": (fx(tracing_mode="symbolic"), "make_fx"),
    "export": (lambda f, x: torch.export.export(Calling(f), (x,)), "torch.export"),
    "jit.trace": (lambda f, x: torch.jit.trace(f, x, check_trace=False), "torch.jit.trace"),
    # With a proxy on the left of an operator, the refusal is PyTorch's.
    "symbolic_trace": (lambda f, x: torch.fx.symbolic_trace(Calling(f)), "fx.wrap|SparseTensor"),
    "FakeTensorMode": (faked, "FakeTensor"),
    "a wrapper subclass": (lambda f, x: f(Wrapper(x)), "a Wrapper defines its own operations"),
    "a mode that records": (replayed, "the mode that made this trace"),
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_is_refused_by_name_and_leaves_nothing_behind(tracer):
    trace, words = TRACERS[tracer]
    for name in CASES:
        function, x = of_last(name)
        with pytest.raises((RuntimeError, TypeError), match=words):
            trace(function, x)
        torch.testing.assert_close(function(x), of_last(name)[0](x))


def test_a_mode_that_records_functions_cannot_replay():
    with pytest.raises(RuntimeError, match="the mode that made this trace"):
        replayed(*of_last("spmv"), FunctionTape)


@pytest.mark.parametrize("tracer", ["make_fx", "export", "jit.trace", "FakeTensorMode"])
def test_work_on_a_parameter_alone_is_not_taken_for_a_constant(tracer):
    a = sparsa.eye(2).with_values(torch.nn.Parameter(torch.ones(2), requires_grad=False))
    trace, words = TRACERS[tracer]
    with pytest.raises(RuntimeError, match=words):
        trace(lambda x: x * sparsa.softmax(a).values, torch.ones(2))


def test_a_transform_takes_what_needs_no_kernel_or_does_not_depend_on_it():
    a, w = sparsa.asarray([[0, 2.0], [3, 0]], torch.float32), torch.tensor([1.0, 10.0])
    slope = torch.func.grad(lambda v: ((a.with_values(v) * 2).values * (a @ w)).sum())(w)
    assert slope.tolist() == [40, 6]


def test_batched_gradients_are_refused():
    with pytest.raises(RuntimeError, match="batched gradients"):
        torch.autograd.functional.jacobian(*of_last("spmv"), vectorize=True)


def test_freed_storage_is_not_read():
    x = torch.ones(3)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="storage was freed"):
        sparsa.eye(3, dtype=torch.float32) @ x


def selectively(function, x):
    def contexts():
        return create_selective_checkpoint_contexts(lambda *_, **__: CheckpointPolicy.MUST_SAVE)

    return checkpoint(function, x, use_reentrant=False, context_fn=contexts)


@pytest.mark.parametrize(
    ("mode", "call"),
    [
        (lambda: FlopCounterMode(display=False), None),
        (torch.autograd.profiler.profile, None),
        (lambda: torch.device("cpu"), None),
        (lambda: torch.autocast("cpu"), None),
        (DispatchTape, None),
        (FunctionTape, None),
        (contextlib.nullcontext, selectively),
    ],
)
def test_a_mode_that_watches_changes_nothing(mode, call):
    def outcomes(call):
        for name in ("from_dense", "var", "spmv", "spgemm", "attention", "conv"):
            function, x = of_last(name)
            y = call(function, x.requires_grad_()) if call else function(x.requires_grad_())
            yield y, torch.autograd.grad((y * y).sum(), x)

    with mode():
        found = list(outcomes(call))
    torch.testing.assert_close(found, list(outcomes(None)))


def test_a_subclass_with_ordinary_memory_is_read():
    class Labelled(torch.Tensor):
        pass

    x = torch.tensor([1.0, 10.0]).as_subclass(Labelled)
    assert (sparsa.asarray(np.float32([[0, 2], [3, 0]])) @ x).tolist() == [20, 3]


def test_the_private_names_exist_and_are_not_needed():
    assert torch._C._len_torch_dispatch_stack() == 0
    assert torch._C._are_functorch_transforms_active() is False
    assert torch.utils._python_dispatch.is_in_torch_dispatch_mode() is False
    program = """
        import sparsa, torch
        from torch._subclasses.fake_tensor import FakeTensorMode
        modes, a, x = torch.utils._python_dispatch, sparsa.eye(2, dtype="f4"), torch.ones(2)
        names = torch._C._len_torch_dispatch_stack, modes.is_in_torch_dispatch_mode
        del torch._C._len_torch_dispatch_stack, modes.is_in_torch_dispatch_mode
        del torch._C._autograd._top_saved_tensors_default_hooks
        print((sparsa.nn.dropout(a, 0) @ x).tolist())
        torch._C._len_torch_dispatch_stack, modes.is_in_torch_dispatch_mode = names
        a = a.astype(torch.float32)
        try:
            with FakeTensorMode(allow_non_fake_inputs=True):
                a @ x
        except RuntimeError as error:
            print("FakeTensorMode" in str(error))
    """
    assert run(program).splitlines() == ["[1.0, 1.0]", "True"]
